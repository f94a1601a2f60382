"""Drives runs with the Python SDK. It prints what it sees, as runs.mjs does."""

import json
import sys

from tenon_sdk import Tenon, TenonError

tenant = sys.argv[1]
tenon = Tenon()
tenon.put_tenant(tenant, {}, wait=True)
tenon.deploy(tenant, "echo", "echo")

for index, value in enumerate([{"a": [1, None]}, ["crème"], "", 0, False]):
    run_id = f"v:{index}"
    tenon.start_run(tenant, "echo", {"id": run_id, "input": value})
    tenon.send_run_event(tenant, "echo", run_id, {"name": "go", "data": value})
    run = tenon.get_run(tenant, "echo", run_id, wait=True)
    values = [run["input"], run["steps"][0]["result"], run["output"]]
    print(run["state"], json.dumps(values, separators=(",", ":"), ensure_ascii=False))
print("again:", tenon.start_run(tenant, "echo", {"id": "v:0"})["state"])

failed = tenon.start_run(tenant, "echo", {"id": "bad", "input": "fail"}, wait=True)
print(failed["state"], failed["error"])
print("retried:", tenon.retry_run(tenant, "echo", "bad", live=True)["state"])
print("cancelled:", tenon.cancel_run(tenant, "echo", "bad")["state"])

succeeded = tenon.list_runs(tenant, state="succeeded", limit=2)
print("listed:", *(run["id"] for run in succeeded))
print("exported:", len(list(tenon.export_runs(tenant))))
try:
    tenon.send_run_event(tenant, "echo", "none", {"name": "go"})
except TenonError as error:
    print("unknown:", error.status)
