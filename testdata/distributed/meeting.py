"""Makes sure that two jobs hold their ports at the same moment."""

import os
import time
from pathlib import Path


def meet_other_job() -> None:
    """Returns once a second job has come to the folder $MEETING, if that is set."""
    if "MEETING" not in os.environ:
        return
    place = Path(os.environ["MEETING"])
    (place / os.environ["HANDCAR_JOB"]).write_text(os.environ["MASTER_PORT"])
    while len(os.listdir(place)) < 2:
        time.sleep(0.05)
