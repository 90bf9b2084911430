"""The process that hosts the webhooks and the stand-in node."""

import threading
from pathlib import Path

from bed.handle import Bed
from bed.stand_in_node import StandInNode
from bed.webhooks import WebhookServer

if __name__ == "__main__":
    bed = Bed(Path.cwd())
    server = WebhookServer(bed)
    if bed.has_real_node:
        server.serve_forever()
    else:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        StandInNode(bed.kube).run()
