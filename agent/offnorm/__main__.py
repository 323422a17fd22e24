from offnorm.cli import main

main(prog_name="offnorm")
