# Nothing here depends on the prefix, so scripts/package can use any build.
install_data('sheep@.service', install_dir: 'lib/systemd/system')
install_data('sheepfold-map@.service', install_dir: 'lib/systemd/system')
install_data(
  'sheepfold-backup@.service',
  'sheepfold-backup@.timer',
  'sheepfold-mirror@.service',
  install_dir: 'lib/systemd/system',
)
install_data('60-sheepfold-map.rules', install_dir: 'lib/udev/rules.d')

completions = get_option('datadir') / 'bash-completion/completions'
install_data('completion.bash', rename: 'collie', install_dir: completions)
install_data('completion.bash', rename: 'sheep', install_dir: completions)

documents = get_option('datadir') / 'doc/sheepfold'
install_subdir('../docs', install_dir: documents)
install_subdir('../examples', install_dir: documents)
