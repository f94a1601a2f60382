/**
 * Greets whoever ?name= says.
 * @param {{ request: { query: Record<string, string | undefined> } }} context
 */
module.exports = async function (context) {
  const name = context.request.query.name ?? "world";
  return {
    status: 200,
    headers: { "Content-Type": "text/plain; charset=utf-8" },
    body: `Hello, ${name}!\n`,
  };
};
