# Nothing here depends on the prefix, so scripts/package can use any build.
install_data('sheep@.service', install_dir: 'lib/systemd/system')

completions = get_option('datadir') / 'bash-completion/completions'
install_data('completion.bash', rename: 'collie', install_dir: completions)
install_data('completion.bash', rename: 'sheep', install_dir: completions)

documents = get_option('datadir') / 'doc/sheepfold'
install_subdir('../docs', install_dir: documents)
install_subdir('../examples', install_dir: documents)
