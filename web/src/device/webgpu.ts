import { canonical } from "./hash";
import { type Reading, Unavailable } from "./surface";

/** The little of WebGPU that is read, with every part that some release lacks marked optional. */
interface Adapter {
  info?: Record<string, string | undefined>;
  features: Iterable<string>;
  limits: Record<string, unknown>;
}

const limitNames = [
  "maxTextureDimension1D",
  "maxTextureDimension2D",
  "maxTextureDimension3D",
  "maxTextureArrayLayers",
  "maxBindGroups",
  "maxBindingsPerBindGroup",
  "maxSampledTexturesPerShaderStage",
  "maxSamplersPerShaderStage",
  "maxStorageBuffersPerShaderStage",
  "maxStorageTexturesPerShaderStage",
  "maxUniformBuffersPerShaderStage",
  "maxUniformBufferBindingSize",
  "maxStorageBufferBindingSize",
  "minUniformBufferOffsetAlignment",
  "minStorageBufferOffsetAlignment",
  "maxVertexBuffers",
  "maxBufferSize",
  "maxVertexAttributes",
  "maxVertexBufferArrayStride",
  "maxColorAttachments",
  "maxComputeWorkgroupStorageSize",
  "maxComputeInvocationsPerWorkgroup",
  "maxComputeWorkgroupSizeX",
  "maxComputeWorkgroupSizeY",
  "maxComputeWorkgroupSizeZ",
  "maxComputeWorkgroupsPerDimension",
];

export async function readWebGPU(): Promise<Reading> {
  const { gpu } = navigator as unknown as { gpu?: { requestAdapter(): Promise<Adapter | null> } };
  if (!gpu) throw new Unavailable(isSecureContext ? "The browser does not offer WebGPU." : "WebGPU needs HTTPS.");
  const adapter = await gpu.requestAdapter();
  if (!adapter) throw new Unavailable("The browser gave no WebGPU adapter.");

  const info = Object.fromEntries(
    ["vendor", "architecture", "device", "description"].map((key) => [key, adapter.info?.[key] || "Not exposed"]),
  );
  const features = [...adapter.features].sort();
  const limits = limitNames.map((name) => [name, adapter.limits[name]]).filter(([, value]) => Number.isFinite(value));
  return {
    input: canonical({ info, features, limits }),
    details: [
      ...Object.entries(info).map(([key, value]) => ({ label: `Adapter ${key}`, value })),
      { label: "Features", value: features.join(", ") || "None" },
      { label: "Limits", value: limits.map((limit) => limit.join(" ")).join(", ") || "None" },
    ],
  };
}
