// Calls to the server. The key is kept for this tab only, and never in the address.
const PATIENCE_MS = 15000;

export const setKey = (key) => sessionStorage.setItem("srplr-key", key);

export class Refusal extends Error {
  constructor(message, status, field) {
    super(message);
    Object.assign(this, { status, field }); // status 0: no answer from srplr at all
  }
}

export async function call(path, body, patience = PATIENCE_MS) {
  // A header is bytes: this sends any key as the UTF-8 that the server compares.
  const key = String.fromCharCode(...new TextEncoder().encode(sessionStorage.getItem("srplr-key") ?? ""));
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const sent = body && { method: "POST", body: JSON.stringify(body) };
  let response, answer;
  try {
    response = await fetch(path, { headers, signal: AbortSignal.timeout(patience), ...sent });
    answer = await response.json();
  } catch {
    throw new Refusal("The server is not answering.", 0);
  }
  if (!response.ok) throw new Refusal(answer.error, response.status, answer.field);
  return answer;
}

// Titles and attributes by id, in calls that keep the address short.
export async function describe(ids) {
  const distinct = [...new Set(ids)], calls = [];
  while (distinct.length) calls.push(call(`items?${new URLSearchParams(distinct.splice(0, 50).map((id) => ["id", id]))}`));
  return new Map((await Promise.all(calls)).flatMap((answer) => answer.items).map((entry) => [entry.item, entry]));
}
