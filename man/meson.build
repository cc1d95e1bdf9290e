install_man('collie.8', 'sheep.8')
