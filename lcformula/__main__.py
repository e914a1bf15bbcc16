import sys

from lcformula.cli import main

sys.exit(main())
