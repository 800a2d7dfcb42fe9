import sys

from quorem._cli import main

sys.exit(main())
