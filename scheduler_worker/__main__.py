"""`python -m scheduler_worker` is the `scheduler-worker` command."""

from scheduler_worker.worker.command import main

main()
