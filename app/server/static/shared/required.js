/**
 * Gives a value that its type allows to be missing, but that cannot be here.
 * @template T
 * @param {T | null | undefined} value
 */
export function required(value) {
  if (value == null) throw new TypeError("a required value is missing");
  return value;
}
