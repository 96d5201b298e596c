export function sleep(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** Whether the promise is fulfilled within the time. */
export function succeeds(promise: Promise<unknown>, ms: number): Promise<boolean> {
  const outcome = promise.then(
    () => true,
    () => false,
  );
  return Promise.race([outcome, sleep(ms).then(() => false)]);
}
