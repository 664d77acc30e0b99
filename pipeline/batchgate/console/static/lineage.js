// Which steps of a trace belong to one record, and which edges it took. The trace does not list those.

// Every step, with the record that fails outside the sample marked by its `path`.
export function stepsOf(trace) {
  const sampled = trace.records.flatMap((record) => record.steps);
  return [...sampled, ...trace.errorRecords.map(({ path, failure }) => ({ ...failure, path }))];
}

// Its own steps, its ancestors' and its descendants'. Those of its siblings are left out.
export function pathOf(chosen, steps) {
  if (chosen.path) return [...chosen.path, chosen];
  const sampled = steps.filter((step) => !step.path);
  const links = sampled.flatMap((step) => step.derivedFrom.map((parent) => [parent, step.recordId]));
  const ids = new Set([...reach(chosen.recordId, links), ...reach(chosen.recordId, links.map(([a, b]) => [b, a]))]);
  return sampled.filter((step) => ids.has(step.recordId));
}

function reach(start, links) {
  const onwards = Map.groupBy(links, ([from]) => from);
  const found = new Set([start]);
  for (const id of found) for (const [, to] of onwards.get(id) ?? []) found.add(to);
  return found;
}

// A failure that a guard caught is recorded at the guard, and names the node where it happened.
const placesOf = (step) => [step.nodeId, step.error?.sourceNodeId];

export const leaves = (step, { from, port }) => from === step.nodeId && (port ? port === step.port : !step.error);

// The steps that lead straight to this one along an edge.
export function before(step, path, edges) {
  const into = edges.filter(({ to }) => placesOf(step).includes(to));
  const isKin = (other) => !other.recordId || !step.recordId || [step.recordId, ...step.derivedFrom].includes(other.recordId);
  const others = path.filter((other) => other !== step && isKin(other));
  return others.flatMap((other) => into.filter((edge) => leaves(other, edge)).map((edge) => ({ step: other, edge })));
}

export function takenEdges(path, edges) {
  const caught = edges.filter(({ from, to }) => path.some((step) => step.error?.sourceNodeId === from && step.nodeId === to));
  return new Set([...caught, ...path.flatMap((step) => before(step, path, edges).map(({ edge }) => edge))]);
}

// Each field's JSON as it is written, since parsing would round long numbers. Null for a value that was cut.
export function fieldsOf(value) {
  const fields = new Map();
  let depth = 0, name = null, start = 0;
  for (const { 0: token, index } of value.matchAll(/"(?:[^"\\]|\\.)*"|[{}[\],:"]/g)) {
    if (token === '"') return null;
    if (depth === 1 && name === null && token[0] === '"') name = JSON.parse(token);
    else if (depth === 1 && token === ":") start = index + 1;
    else if (depth === 1 && name !== null && ",}".includes(token)) {
      fields.set(name, value.slice(start, index));
      name = null;
    }
    depth += "{[".includes(token) ? 1 : "}]".includes(token) ? -1 : 0;
  }
  return depth === 0 ? fields : null;
}
