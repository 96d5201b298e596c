import type { Value } from "../api/types.gen";
import { checkTiles, paintTiles, tileSize } from "./pixels";
import { type Reading, Unavailable } from "./surface";

type GL = WebGLRenderingContext;

const size = 96;

const vertexShader = `attribute vec2 corner;
varying vec2 place;
void main() { place = corner; gl_Position = vec4(corner, 0.0, 1.0); }`;

const fragmentShader = `precision mediump float;
varying vec2 place;
void main() { gl_FragColor = vec4(0.5 + 0.5 * sin(place * 9.7), fract(length(place) * 3.1), 1.0); }`;

const limitNames = [
  "MAX_TEXTURE_SIZE",
  "MAX_CUBE_MAP_TEXTURE_SIZE",
  "MAX_RENDERBUFFER_SIZE",
  "MAX_VIEWPORT_DIMS",
  "MAX_VERTEX_ATTRIBS",
  "MAX_VERTEX_UNIFORM_VECTORS",
  "MAX_FRAGMENT_UNIFORM_VECTORS",
  "MAX_VARYING_VECTORS",
  "MAX_COMBINED_TEXTURE_IMAGE_UNITS",
] as const;

function newContext(): [kind: string, gl: GL] {
  for (const kind of ["webgl2", "webgl", "experimental-webgl"]) {
    const canvas = Object.assign(document.createElement("canvas"), { width: size, height: size });
    const gl = canvas.getContext(kind) as GL | null;
    if (gl) return [kind, gl];
  }
  throw new Unavailable("The browser gave no WebGL context: it is turned off, blocked or has no driver.");
}

function drawTriangle(gl: GL): void {
  const program = gl.createProgram();
  for (const [type, source] of [
    [gl.VERTEX_SHADER, vertexShader],
    [gl.FRAGMENT_SHADER, fragmentShader],
  ] as const) {
    const shader = gl.createShader(type);
    if (!shader) throw new Unavailable("WebGL made no shader.");
    gl.shaderSource(shader, source);
    gl.compileShader(shader);
    gl.attachShader(program, shader);
  }
  gl.bindAttribLocation(program, 0, "corner");
  gl.linkProgram(program);
  if (!gl.getProgramParameter(program, gl.LINK_STATUS)) throw new Unavailable("WebGL could not build the shaders.");
  gl.useProgram(program);
  gl.bindBuffer(gl.ARRAY_BUFFER, gl.createBuffer());
  gl.bufferData(gl.ARRAY_BUFFER, new Float32Array([-0.87, -0.79, 0.91, -0.61, 0.07, 0.93]), gl.STATIC_DRAW);
  gl.enableVertexAttribArray(0);
  gl.vertexAttribPointer(0, 2, gl.FLOAT, false, 0, 0);
  gl.clearColor(0.2, 0.2, 0.4, 1);
  gl.clear(gl.COLOR_BUFFER_BIT);
  gl.drawArrays(gl.TRIANGLES, 0, 3);
}

function drawControl(gl: GL): void {
  gl.disable(gl.DITHER);
  gl.enable(gl.SCISSOR_TEST);
  paintTiles(size, size, (x, y, [red, green, blue]) => {
    gl.scissor(x, y, tileSize, tileSize);
    gl.clearColor(red / 255, green / 255, blue / 255, 1);
    gl.clear(gl.COLOR_BUFFER_BIT);
  });
}

function pixels(gl: GL): Uint8Array {
  const rgba = new Uint8Array(size * size * 4);
  gl.readPixels(0, 0, size, size, gl.RGBA, gl.UNSIGNED_BYTE, rgba);
  if (gl.isContextLost()) throw new Unavailable("The WebGL context was lost.");
  return rgba;
}

/** Shown beside the hash, and no part of it. */
function capabilities(kind: string, gl: GL): Value[] {
  const parameter = (id: number | undefined): string => {
    const value: unknown = id === undefined ? undefined : gl.getParameter(id);
    return value instanceof Int32Array ? value.join(" × ") : String(value ?? "Not exposed");
  };
  const unmasked = gl.getExtension("WEBGL_debug_renderer_info");
  return Object.entries({
    Context: kind,
    Version: parameter(gl.VERSION),
    "Shading language": parameter(gl.SHADING_LANGUAGE_VERSION),
    Vendor: parameter(gl.VENDOR),
    Renderer: parameter(gl.RENDERER),
    "Unmasked vendor": parameter(unmasked?.UNMASKED_VENDOR_WEBGL),
    "Unmasked renderer": parameter(unmasked?.UNMASKED_RENDERER_WEBGL),
    Antialias: gl.getContextAttributes()?.antialias ? "Yes" : "No",
    Limits: limitNames.map((name) => `${name} ${parameter(gl[name])}`).join(", "),
    Extensions: (gl.getSupportedExtensions() ?? []).toSorted().join(", ") || "None",
  }).map(([label, value]) => ({ label, value }));
}

export function readWebGL(): Reading {
  const [kind, gl] = newContext();
  try {
    drawTriangle(gl);
    const input = pixels(gl);
    drawControl(gl);
    return { input, altered: checkTiles(size, size, pixels(gl)), details: capabilities(kind, gl) };
  } finally {
    gl.getExtension("WEBGL_lose_context")?.loseContext();
  }
}
