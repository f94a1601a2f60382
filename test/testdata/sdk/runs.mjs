// Drives runs with the TypeScript SDK. It prints what it sees, as runs.py does, for sdk_test.go to check.
import { Tenon } from '@tenon-faas/sdk';

const [tenant] = process.argv.slice(2);
const tenon = new Tenon();
await tenon.putTenant(tenant, {}, { wait: true });
await tenon.deploy(tenant, 'echo', 'echo');

for (const [index, value] of [{ a: [1, null] }, ['crème'], '', 0, false].entries()) {
  const id = `v:${index}`;
  await tenon.startRun(tenant, 'echo', { id, input: value });
  await tenon.sendRunEvent(tenant, 'echo', id, { name: 'go', data: value });
  const run = await tenon.getRun(tenant, 'echo', id, { wait: true });
  console.log(run.state, JSON.stringify([run.input, run.steps[0].result, run.output]));
}
console.log('again:', (await tenon.startRun(tenant, 'echo', { id: 'v:0' })).state);

const failed = await tenon.startRun(tenant, 'echo', { id: 'bad', input: 'fail' }, { wait: true });
console.log(failed.state, failed.error);
console.log('retried:', (await tenon.retryRun(tenant, 'echo', 'bad', { live: true })).state);
console.log('cancelled:', (await tenon.cancelRun(tenant, 'echo', 'bad')).state);

const ids = [];
for await (const run of tenon.listRuns(tenant, { state: 'succeeded', limit: 2 })) ids.push(run.id);
console.log('listed:', ...ids);
const exported = [];
for await (const run of tenon.exportRuns(tenant)) exported.push(run);
console.log('exported:', exported.length);
console.log('unknown:', await tenon.sendRunEvent(tenant, 'echo', 'none', { name: 'go' }).catch((error) => error.status));
