"""Runs code with the Python SDK. It prints what it sees, as exec.mjs does."""

import sys

from tenon_sdk import Tenon, TenonError

tenant = sys.argv[1]
admin = Tenon()
admin.put_tenant(tenant, {"egress": ["none"]}, wait=True)
key = admin.create_key(tenant, {"name": "agent", "role": "exec"})
tenon = Tenon(key=key["token"])

code = "printf out; printf err >&2; cat >output/a; exit 3"
script = {"language": "shell", "code": code, "stdin": "in"}
for seconds in [60, 3600]:
    result = tenon.exec(tenant, {**script, "timeoutSeconds": seconds})
    output = result["stdout"], result["stderr"], result["files"]["a"]
    print("exec:", result["exitCode"], *output)

events = list(tenon.stream_exec(tenant, script))
stdout = "".join(event.get("stdout", "") for event in events)
print("streamed:", stdout, events[-1]["result"]["exitCode"])

box = tenon.create_sandbox(tenant)["id"]
tenon.write_sandbox_file(tenant, box, "crème".encode(), path="a dir/in")
tenon.exec_in_sandbox(tenant, box, {"command": ["cp", "a dir/in", "copy"]})
with tenon.read_sandbox_file(tenant, box, path="copy") as file:
    print("file:", file.read().decode())
long = {"command": ["cat", "copy"], "timeoutSeconds": 3600}
print("long:", tenon.exec_in_sandbox(tenant, box, long)["stdout"])
tenon.delete_sandbox(tenant, box)
try:
    tenon.exec_in_sandbox(tenant, box, long)
except TenonError as error:
    print("deleted:", error.code)

value = {"value": "s3cret"}
credential = admin.put_credential(tenant, "api.example.com:8443", "x-api-key", value)
print("credential:", credential["host"], credential["header"])
