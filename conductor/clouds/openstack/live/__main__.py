from conductor.clouds.openstack.live.command import main

main()
