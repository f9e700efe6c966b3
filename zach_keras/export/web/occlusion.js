// Heat maps by occlusion, as `zach-keras explain --method occlusion`. They need no gradients.

const WINDOW_SHARE = 0.25;
const POSITIONS = 10;
const PANEL_SIDE = 360;

/** List the [start, end) of each window along one side. */
function windowSpans(side) {
  const length = Math.max(1, Math.round(side * WINDOW_SHARE));
  const starts = Array.from({ length: POSITIONS }, (_, n) =>
    Math.round((n * (side - length)) / (POSITIONS - 1)),
  );
  return [...new Set(starts)].map((start) => [start, start + length]);
}

/**
 * Measure how far `evidence(values)` falls when each part of the input is hidden by the image's
 * median colour. Each pixel gets the mean fall of the windows that cover it.
 */
async function occlusionFalls(values, [height, width, channels], evidence) {
  const median = Array.from({ length: channels }, (_, channel) => {
    const sorted = values.filter((_, place) => place % channels === channel).sort();
    return sorted[sorted.length >> 1];
  });
  const whole = await evidence(values);
  const totals = new Float64Array(height * width);
  const counts = new Float64Array(height * width);
  for (const [top, bottom] of windowSpans(height)) {
    for (const [left, right] of windowSpans(width)) {
      const pixels = [];
      for (let y = top; y < bottom; y++) {
        for (let x = left; x < right; x++) pixels.push(y * width + x);
      }
      const hidden = values.slice();
      for (const pixel of pixels) hidden.set(median, pixel * channels);
      const fall = whole - (await evidence(hidden));
      for (const pixel of pixels) {
        totals[pixel] += fall;
        counts[pixel]++;
      }
    }
  }
  return totals.map((total, pixel) => total / (counts[pixel] || 1));
}

/** Draw a picture beside its grey copy under the heat, and return that as a data URL. */
function heatPicture(picture, heat, decoding) {
  const [rows, columns] = decoding.shape;
  const hottest = heat.reduce((most, value) => Math.max(most, value), 1e-12);
  const colours = new ImageData(columns, rows);
  heat.forEach((value, pixel) => {
    const level = (3 * value) / hottest; // From black through red and yellow towards white.
    colours.data.set([255 * level, 255 * (level - 1), 180 * (level - 2), 150], 4 * pixel);
  });
  const overlay = canvasContext(columns, rows);
  overlay.putImageData(colours, 0, 0);

  const scale = PANEL_SIDE / Math.max(picture.width, picture.height);
  const [width, height] = [picture.width, picture.height].map((side) => Math.ceil(side * scale));
  const gap = 8;
  const context = canvasContext(2 * width + gap, height);
  context.drawImage(picture, 0, 0, width, height);
  context.translate(width + gap, 0);
  context.drawImage(picture, 0, 0, width, height);
  context.globalCompositeOperation = "saturation";
  context.fillRect(0, 0, width, height);
  context.globalCompositeOperation = "source-over";
  const part = seenPart({ width, height }, decoding);
  context.drawImage(overlay.canvas, part.left, part.top, part.width, part.height);
  return context.canvas.toDataURL();
}
