/** What a library keeps under a symbol that it does not export. Undefined if this release has no such member. */
export function hiddenMember(object: object, description: string): unknown {
  const symbol = Object.getOwnPropertySymbols(object).find((each) => each.description === description);
  return symbol && Reflect.get(object, symbol);
}
