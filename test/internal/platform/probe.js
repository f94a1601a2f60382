// The function that most tests deploy. It answers with its text, and the query
// asks for more:
//
//   sleep=MS  wait before answering
//   hold=MS   send the headers at once, and the text after a wait
//   echo      answer with the request, as JSON
const text = 'TEXT';
const instance = require('node:crypto').randomUUID();
const { setTimeout: sleep } = require('node:timers/promises');

let running = 0;

/**
 * @param {{
 *   request: import('node:http').IncomingMessage & {body?: unknown},
 *   response: import('node:http').ServerResponse,
 * }} context
 */
module.exports = async ({ request, response }) => {
  const { method, url = '', headers, body } = request;
  const query = new URLSearchParams(url.split('?')[1]);
  running++;
  response.setHeader('X-Instance', instance);
  response.setHeader('X-Running', running);
  if (query.has('hold')) response.flushHeaders();
  const wait = Number(query.get('hold') ?? query.get('sleep'));
  if (wait > 0) await sleep(wait);
  running--;
  response.end(query.has('echo') ? JSON.stringify({ method, url, headers, body }) : text);
};
