from jaxpsrl.cli import main

main()
