// Requests to the server. A failure is an Error whose message is fit to show.

export async function ask(path, options = {}) {
  let response, text;
  try {
    response = await fetch(`/api${path}`, { ...options, headers: { "X-Nasop-UI": "1" } });
    text = await response.text();
  } catch {
    throw Object.assign(new Error("nasop ui does not answer."), { status: 0 });
  }
  if (!response.ok) throw Object.assign(new Error(text), { status: response.status });
  return response.headers.get("Content-Type").startsWith("application/json") ? JSON.parse(text) : text;
}
