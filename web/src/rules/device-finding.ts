import type { Finding } from "../api/types.gen";

/** Makes one rule's findings. The compared values are given by label; one that is missing is shown as such. */
export function rule(id: string, limit: string, compared: Record<string, string | number | boolean | undefined>) {
  return (status: Finding["status"], summary: string): Finding => ({
    rule: id,
    status,
    summary,
    compared: Object.entries(compared).map(([label, value]) => ({
      label,
      value: value === "" ? "Empty" : String(value ?? "Not available"),
    })),
    limit,
  });
}
