from offnorm.cli import main

main()
