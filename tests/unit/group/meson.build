unit_sources += files('announcement_test.cc', 'choice_test.cc')

# The member that tests/corosync drives.
executable('group_probe', 'probe.cc', dependencies: host, override_options: test_options)
