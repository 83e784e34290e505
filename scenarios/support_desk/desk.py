"""Start the shop, and run the desk in front of it: desk.py ["a request"] [options of run]."""

import os
import secrets
import subprocess
import sys
import threading
from pathlib import Path

from shop import Shop

folder = str(Path(__file__).parent)
arguments = sys.argv[1:]
if not arguments or arguments[0].startswith("-"):
    arguments.insert(0, folder)  # no request: the written plan in job.yaml

shop = Shop(0, secrets.token_urlsafe())
threading.Thread(target=shop.serve_forever, daemon=True).start()
with subprocess.Popen(
    [sys.executable, "-Pm", "pentabus", "run", "--config", folder, *arguments],
    env=os.environ | {"SHOP_PORT": str(shop.server_port), "SHOP_TOKEN": shop.token},
) as desk:
    try:
        desk.wait()
    except KeyboardInterrupt:  # the desk got it too, and cancels its job
        desk.wait()
print(f"The shop has paid out: {list(shop.refunds.values()) or 'nothing'}", file=sys.stderr)
sys.exit(desk.returncode)
