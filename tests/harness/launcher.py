"""`tiphys`, with some constants replaced so that a test need not wait long. The first argument is a pickle of them."""

import pickle
import sys
from pathlib import Path
from unittest import mock

from tiphys.controller.cli.main import main

if __name__ == "__main__":
    for name, value in pickle.loads(Path(sys.argv.pop(1)).read_bytes()).items():
        mock.patch(name, value).start()  # It refuses a name that does not exist.
    main()
