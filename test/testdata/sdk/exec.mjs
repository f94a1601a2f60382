// Runs code with the TypeScript SDK. It prints what it sees, as exec.py does, for sdk_test.go to check.
import { Tenon } from '@tenon-faas/sdk';

const [tenant] = process.argv.slice(2);
const admin = new Tenon();
await admin.putTenant(tenant, { egress: ['none'] }, { wait: true });
const key = await admin.createKey(tenant, { name: 'agent', role: 'exec' });
const tenon = new Tenon({ key: key.token });

const script = { language: 'shell', code: 'printf out; printf err >&2; cat >output/a; exit 3', stdin: 'in' };
for (const timeoutSeconds of [60, 3600]) {
  const result = await tenon.exec(tenant, { ...script, timeoutSeconds });
  console.log('exec:', result.exitCode, result.stdout, result.stderr, result.files.a);
}

const events = [];
for await (const event of tenon.streamExec(tenant, script)) events.push(event);
console.log('streamed:', events.map((event) => event.stdout ?? '').join(''), events.at(-1).result.exitCode);

const { id } = await tenon.createSandbox(tenant);
await tenon.writeSandboxFile(tenant, id, Buffer.from('crème'), { path: 'a dir/in' });
await tenon.execInSandbox(tenant, id, { command: ['cp', 'a dir/in', 'copy'] });
console.log('file:', await (await tenon.readSandboxFile(tenant, id, { path: 'copy' })).text());
console.log('long:', (await tenon.execInSandbox(tenant, id, { command: ['cat', 'copy'], timeoutSeconds: 3600 })).stdout);
await tenon.deleteSandbox(tenant, id);
console.log('deleted:', await tenon.execInSandbox(tenant, id, { command: ['true'], timeoutSeconds: 3600 }).catch((error) => error.code));

const credential = await admin.putCredential(tenant, 'api.example.com:8443', 'x-api-key', { value: 's3cret' });
console.log('credential:', credential.host, credential.header);
