// From a file to the model's input, in the steps of `zach_keras.decoding`.

const PICTURE_SIDE = 640;
/** A canvas holds this many pixels at a time. Phones refuse large ones. */
const BAND_PIXELS = 2 ** 21;
const LUMA = [0.299, 0.587, 0.114];
/** Pillow resizes in fixed point, with this many bits of fraction. */
const PRECISION = 22;

/** Decode a file. The result has its upright size, and draws it upright on a canvas's context. */
async function decoded(file, pixelLimit) {
  const found = unpacked(new Uint8Array(await file.arrayBuffer()));
  const options = { colorSpaceConversion: "none" };
  const bitmap = await createImageBitmap(new Blob(found.parts), options).catch(() => {
    throw new Problem(DAMAGED);
  });
  const { width: w, height: h } = bitmap;
  if (w * h > pixelLimit) {
    bitmap.close();
    throw new Problem(`This image has more than ${pixelLimit / 1e6} million pixels, the limit.`);
  }
  const matrix = {
    2: [-1, 0, 0, 1, w, 0],
    3: [-1, 0, 0, -1, w, h],
    4: [1, 0, 0, -1, 0, h],
    5: [0, 1, 1, 0, 0, 0],
    6: [0, 1, -1, 0, h, 0],
    7: [0, -1, -1, 0, h, w],
    8: [0, -1, 1, 0, 0, w],
  }[orientationOf(found)] ?? [1, 0, 0, 1, 0, 0];
  const [width, height] = matrix[0] ? [w, h] : [h, w];
  const draw = (context) => {
    context.transform(...matrix);
    context.drawImage(bitmap, 0, 0);
  };
  return { width, height, draw, close: () => bitmap.close() };
}

const canvasContext = (width, height) =>
  make("canvas", { width, height }).getContext("2d", { willReadFrequently: true });

/** Find the part of an image that the model sees: all of it, or its central square. */
function seenPart({ width, height }, decoding) {
  if (!decoding.square) return { left: 0, top: 0, width, height };
  const side = Math.min(width, height);
  return { left: (width - side) >> 1, top: (height - side) >> 1, width: side, height: side };
}

/** For each pixel of a stretched line, list its `first` source pixel and its sources' weights. */
function bilinearWeights(source, target) {
  const scale = source / target;
  const reach = Math.max(scale, 1);
  return Array.from({ length: target }, (_, index) => {
    const centre = (index + 0.5) * scale;
    const first = Math.max(0, Math.trunc(centre - reach + 0.5));
    const length = Math.min(source, Math.trunc(centre + reach + 0.5)) - first;
    const raw = Array.from({ length }, (_, n) =>
      Math.max(0, 1 - Math.abs((first + n + 0.5 - centre) / reach)),
    );
    const total = raw.reduce((sum, weight) => sum + weight);
    return { first, weights: Int32Array.from(raw, (one) => (one / total) * 2 ** PRECISION + 0.5) };
  });
}

/**
 * Stretch each row of RGBA bytes, and hand the results to `put(row, column, channel, byte)`.
 * This is Pillow's bilinear filter with anti-aliasing. A canvas's own differs between browsers.
 */
function stretchRows(pixels, width, target, put) {
  const columns = bilinearWeights(width, target);
  for (let row = 0; row < pixels.length / (4 * width); row++) {
    columns.forEach(({ first, weights }, column) => {
      for (let channel = 0; channel < 3; channel++) {
        const start = 4 * (row * width + first) + channel;
        let sum = 1 << (PRECISION - 1);
        for (let n = 0; n < weights.length; n++) sum += weights[n] * pixels[start + 4 * n];
        put(row, column, channel, sum >> PRECISION);
      }
    });
  }
}

/** Put RGBA bytes over black, in place. Return whether any pixel shows, and any is transparent. */
function overBlack(pixels) {
  let [least, most] = [255, 0];
  for (let place = 0; place < pixels.length; place += 4) {
    const alpha = pixels[place + 3];
    if (alpha < least) least = alpha;
    if (alpha > most) most = alpha;
    for (let n = 0; alpha < 255 && n < 3; n++) pixels[place + n] *= alpha / 255;
  }
  return { shows: most > 0, isTransparent: least < 255 };
}

/** Stretch a part of an image, rows first, and hand each byte to `put(row, column, channel, byte)`. */
function stretch(draw, part, [height, width], put) {
  // The first pass writes its rows as columns, so that the second can stretch rows too.
  const narrow = new Uint8ClampedArray(4 * width * part.height);
  const step = Math.ceil(BAND_PIXELS / part.width);
  const bands = [];
  for (let top = 0; top < part.height; top += step) {
    const rows = Math.min(step, part.height - top);
    const context = canvasContext(part.width, rows);
    context.imageSmoothingEnabled = false;
    context.translate(-part.left, -part.top - top);
    draw(context);
    const { data } = context.getImageData(0, 0, part.width, rows);
    bands.push(overBlack(data));
    stretchRows(data, part.width, width, (y, x, channel, byte) => {
      narrow[4 * (x * part.height + top + y) + channel] = byte;
    });
  }
  if (!bands.some((band) => band.shows)) {
    throw new Problem("This image is wholly transparent. Save it without transparency.");
  }
  stretchRows(narrow, part.height, height, (x, y, channel, byte) => put(y, x, channel, byte));
  return { isTransparent: bands.some((band) => band.isTransparent) };
}

/** Make the model's input of an image: float32 (height, width, channels), from 0 to 255. */
function modelInput(image, decoding) {
  const [height, width, channels] = decoding.shape;
  const rgb = new Uint8ClampedArray(3 * height * width);
  const put = (y, x, channel, byte) => (rgb[3 * (y * width + x) + channel] = byte);
  // Each pass rounds to bytes, so their order matters. Pillow 13 takes a tall image's columns first.
  const isTall = image.height - height > Math.max(0, 2 * (image.width - width));
  let found;
  if (isTall && !decoding.square) {
    const drawTransposed = (context) => {
      context.transform(0, 1, 1, 0, 0, 0);
      image.draw(context);
    };
    const part = { left: 0, top: 0, width: image.height, height: image.width };
    found = stretch(drawTransposed, part, [width, height], (x, y, c, byte) => put(y, x, c, byte));
  } else {
    found = stretch(image.draw, seenPart(image, decoding), [height, width], put);
  }
  const grey = (_, n) => LUMA.reduce((sum, share, c) => sum + share * rgb[3 * n + c], 0);
  const bytes = channels === 3 ? rgb : Uint8ClampedArray.from({ length: height * width }, grey);
  return { ...found, values: Float32Array.from(bytes) };
}

/** Draw an image at a size for a person to look at, and return the canvas. */
function pictureOf(image) {
  const scale = Math.min(1, PICTURE_SIDE / Math.max(image.width, image.height));
  const context = canvasContext(Math.ceil(image.width * scale), Math.ceil(image.height * scale));
  context.fillRect(0, 0, context.canvas.width, context.canvas.height);
  context.imageSmoothingQuality = "high";
  context.scale(scale, scale);
  image.draw(context);
  return context.canvas;
}
