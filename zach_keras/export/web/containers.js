// Reading an image file's metadata, and taking it out before the browser decodes the pixels.
//
// Browsers differ in which orientations and colour profiles they apply. `predict` applies every
// orientation and no profile, so the page hides both from the browser and turns the image itself.

const ASK_FOR_SERVER = "The person who made this page can run the model as a server, which does.";
const DAMAGED = "This file is damaged, or is not a PNG, JPEG, WebP or BMP image.";
const SEVERAL_FRAMES = "This file holds several frames. Save the frame that you need as a PNG file.";
const EXIF_ORIENTATION = 274;

const latin1 = (bytes, start, end) => new TextDecoder("latin1").decode(bytes.subarray(start, end));
const viewOf = (bytes) => new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength);

/** Split a file into the `parts` that hold its pixels, and its `exif` and `xmp` if it has them. */
function unpacked(bytes) {
  const start = latin1(bytes, 0, 132);
  if (!bytes.length) throw new Problem("This file is empty.");
  if (start.slice(128) === "DICM" || /^(II[*+]\0|MM\0[*+])/.test(start)) {
    throw new Problem(`This page cannot read DICOM or TIFF files. ${ASK_FOR_SERVER}`);
  }
  if (/^.{4}ftyp(hei|hev|mif|msf)/s.test(start)) {
    throw new Problem(`This page cannot read a phone's HEIC files. ${ASK_FOR_SERVER}`);
  }
  if (/^.{4}ftypavis/s.test(start)) throw new Problem(SEVERAL_FRAMES);
  try {
    if (start.startsWith("\xff\xd8")) return unpackedJpeg(bytes);
    if (start.startsWith("PNG", 1)) return unpackedPng(bytes);
    if (/^RIFF.{4}WEBP/s.test(start)) return unpackedWebp(bytes);
    if (start.startsWith("GIF8") && gifFrames(bytes) > 1) throw new Problem(SEVERAL_FRAMES);
  } catch (error) {
    throw error instanceof RangeError ? new Problem(DAMAGED) : error;
  }
  return { parts: [bytes] };
}

function unpackedJpeg(bytes) {
  const [APP1, APP2, START_OF_SCAN] = [0xffe1, 0xffe2, 0xffda];
  const view = viewOf(bytes);
  const found = { parts: [bytes.subarray(0, 2)] };
  let place = 2;
  while (view.getUint16(place) !== START_OF_SCAN) {
    const marker = view.getUint16(place);
    if (marker <= 0xff00 || marker === 0xffff) {
      place++; // Some programs leave padding between segments.
      continue;
    }
    const end = place + 2 + view.getUint16(place + 2);
    const content = bytes.subarray(place + 4, end);
    if (marker === APP1 && latin1(content, 0, 4) === "Exif") found.exif ??= content;
    else if (marker === APP1) found.xmp = (found.xmp ?? "") + latin1(content);
    else if (marker !== APP2) found.parts.push(bytes.subarray(place, end));
    place = end;
  }
  // A browser would show what there is of a file that was cut short, and leave the rest blank.
  const scan = bytes.subarray(place);
  if (!scan.some((byte, index) => byte === 0xff && scan[index + 1] === 0xd9)) {
    throw new Problem(DAMAGED);
  }
  return { ...found, parts: [...found.parts, scan] };
}

function unpackedPng(bytes) {
  const BIT_DEPTH = 24;
  if (bytes[BIT_DEPTH] === 16) {
    throw new Problem(`This page cannot read images of 16 bits. ${ASK_FOR_SERVER}`);
  }
  const found = { parts: [bytes.subarray(0, 8)] };
  for (let place = 8, type; type !== "IEND"; ) {
    const end = place + 12 + viewOf(bytes).getUint32(place);
    const content = bytes.subarray(place + 8, end - 4);
    type = latin1(bytes, place + 4, place + 8);
    if (type === "acTL" && viewOf(content).getUint32(0) > 1) throw new Problem(SEVERAL_FRAMES);
    if (type === "eXIf") found.exif = content;
    if (/^(iTXt|tEXt|zTXt)$/.test(type)) {
      const text = latin1(content);
      if (text.startsWith("XML:com.adobe.xmp")) found.xmp = text;
      if (text.startsWith("Raw profile type exif")) {
        throw new Problem("This page cannot tell which way up this PNG is. Save it as a new file.");
      }
    }
    if (/^(IHDR|PLTE|tRNS|IDAT|IEND)$/.test(type)) found.parts.push(bytes.subarray(place, end));
    place = end;
  }
  return found;
}

function unpackedWebp(file) {
  const [ANIMATION, METADATA] = [0x02, 0x2c];
  const bytes = file.slice(0, 8 + viewOf(file).getUint32(4, true));
  const found = { parts: [bytes] };
  for (let place = 12; place < bytes.length; ) {
    const size = viewOf(bytes).getUint32(place + 4, true);
    const content = bytes.subarray(place + 8, place + 8 + size);
    const type = latin1(bytes, place, place + 4);
    if (type === "VP8X" && content[0] & ANIMATION) throw new Problem(SEVERAL_FRAMES);
    if (type === "VP8X") content[0] &= ~METADATA; // Decoders skip the chunks that it omits.
    if (type === "EXIF") found.exif = content;
    if (type === "XMP ") found.xmp = latin1(content);
    place += 8 + size + (size % 2);
  }
  return found;
}

function gifFrames(bytes) {
  const [EXTENSION, FRAME] = [0x21, 0x2c];
  const view = viewOf(bytes);
  const paletteSize = (flags) => (flags & 0x80 ? 6 << (flags & 7) : 0);
  let frames = 0;
  let place = 13 + paletteSize(bytes[10]);
  while ([EXTENSION, FRAME].includes(bytes[place])) {
    if (bytes[place] === FRAME) frames++;
    place += bytes[place] === FRAME ? 11 + paletteSize(bytes[place + 9]) : 2;
    // Both kinds go on in blocks that start with their length, up to an empty one.
    while (view.getUint8(place)) place += 1 + bytes[place];
    place++;
  }
  return frames;
}

/** Read the orientation, 1 to 8, from EXIF's first directory or else from XMP, as Pillow does. */
function orientationOf({ exif, xmp }) {
  const stated = exif && exifOrientation(latin1(exif, 0, 4) === "Exif" ? exif.subarray(6) : exif);
  return stated ?? Number(xmp?.match(/tiff:Orientation(?:="|>)(\d)/)?.[1] ?? 1);
}

function exifOrientation(tiff) {
  const view = viewOf(tiff);
  const isLittleEndian = latin1(tiff, 0, 2) === "II";
  const LONG = 4;
  try {
    const directory = view.getUint32(4, isLittleEndian);
    for (let index = 0; index < view.getUint16(directory, isLittleEndian); index++) {
      const entry = directory + 2 + 12 * index;
      if (view.getUint16(entry, isLittleEndian) !== EXIF_ORIENTATION) continue;
      const read = view.getUint16(entry + 2, isLittleEndian) === LONG ? "getUint32" : "getUint16";
      return view[read](entry + 8, isLittleEndian);
    }
  } catch {
    // Broken metadata states no orientation, and the pixels may still be sound.
  }
}
