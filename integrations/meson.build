modules = get_option('datadir') / 'perl5'
install_subdir('perl', install_dir: modules, strip_directory: true)
install_subdir('proxmox', install_dir: modules, strip_directory: true)

install_data('libvirt/sheepfold-blockresize', install_dir: get_option('bindir'), install_mode: 'rwxr-xr-x')
install_man('libvirt/sheepfold-blockresize.8')
