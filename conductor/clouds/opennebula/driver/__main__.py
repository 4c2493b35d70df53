from conductor.clouds.opennebula.driver.command import main

main()
