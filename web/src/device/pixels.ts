// A control picture of opaque tiles on whole pixels. Every honest renderer draws it alike, so any other
// answer shows noise, even noise that is the same in each reading.

export type Colour = [red: number, green: number, blue: number];

export const tileSize = 16;

/** Neighbours differ, since some defences leave a picture of one colour alone. */
function colourAt(x: number, y: number): Colour {
  const [column, row] = [Math.floor(x / tileSize), Math.floor(y / tileSize)];
  return [51 * (column % 6), 51 * (row % 6), 51 * ((column + row + 1) % 6)];
}

export function paintTiles(width: number, height: number, paint: (x: number, y: number, colour: Colour) => void): void {
  for (let y = 0; y < height; y += tileSize) {
    for (let x = 0; x < width; x += tileSize) paint(x, y, colourAt(x, y));
  }
}

/** Says how RGBA bytes differ from the tiles, if they do. */
export function checkTiles(width: number, height: number, rgba: ArrayLike<number>): string | undefined {
  let wrong = 0;
  paintTiles(width, height, (left, top, [red, green, blue]) => {
    for (let y = top; y < top + tileSize; y++) {
      for (let x = left; x < left + tileSize; x++) {
        const at = (y * width + x) * 4;
        if (rgba[at] !== red || rgba[at + 1] !== green || rgba[at + 2] !== blue || rgba[at + 3] !== 255) wrong++;
      }
    }
  });
  return wrong > 0 ? `${wrong} of ${width * height} pixels of known colour came back changed.` : undefined;
}
