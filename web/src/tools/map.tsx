import type { VNode } from "preact";
import { feature } from "topojson-client";
import atlas from "world-atlas/land-110m.json";

type Topology = Parameters<typeof feature>[0];
type Land = { features: { geometry: { coordinates: number[][][][] } }[] };

/** Degrees are the drawing's units. A coast that crosses the date line runs on past it. */
function outline(ring: number[][]): string {
  let previous = ring[0]?.[0] ?? 0;
  const points = ring.map(([longitude = 0, latitude = 0]) => {
    previous = longitude + 360 * Math.round((previous - longitude) / 360);
    return `${previous.toFixed(1)} ${(-latitude).toFixed(1)}`;
  });
  return `M${points.join("L")}Z`;
}

function coasts(): string {
  const land = feature(atlas as unknown as Topology, "land") as unknown as Land;
  return land.features
    .flatMap(({ geometry }) => geometry.coordinates.flat())
    .filter((ring) => ring.some(([, latitude = 0]) => latitude > -60)) // a flat map cannot close Antarctica
    .map(outline)
    .join("");
}

/** So wide a view claims no more precision than the data has. */
const width = 150;
const height = 75;

export function PlaceMap({ latitude, longitude, name }: { latitude: number; longitude: number; name: string }): VNode {
  const top = Math.min(Math.max(-latitude - height / 2, -90), 90 - height);
  const path = coasts();
  return (
    <svg
      class="map"
      viewBox={`${longitude - width / 2} ${top} ${width} ${height}`}
      role="img"
      aria-label={`A map with a mark near ${name}`}
    >
      {[-360, 0, 360].map((shift) => (
        <path d={path} transform={`translate(${shift})`} />
      ))}
      <circle class="halo" cx={longitude} cy={-latitude} r="4" />
      <circle cx={longitude} cy={-latitude} r="1.2" />
    </svg>
  );
}
