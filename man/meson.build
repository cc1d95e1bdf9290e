install_man('collie.8')
