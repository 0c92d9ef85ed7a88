from crowdppl.cli import main

raise SystemExit(main())
