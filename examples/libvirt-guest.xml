<!-- A guest on a VDI; see docs/libvirt.md. Set its name, and the id after "export=@". -->
<domain type='kvm' xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'>
  <name>web</name>
  <memory unit='MiB'>1024</memory>
  <os>
    <type arch='x86_64' machine='pc'>hvm</type>
  </os>
  <features>
    <acpi/>
  </features>
  <devices>
    <console type='pty'/>
    <video>
      <model type='vga'/>
    </video>
  </devices>
  <qemu:commandline>
    <qemu:arg value='-blockdev'/>
    <qemu:arg value='driver=nbd,node-name=disk0-nbd,server.type=unix,server.path=/run/sheepfold/disk0/nbd.sock,export=@1,reconnect-delay=600,open-timeout=20,discard=unmap'/>
    <qemu:arg value='-blockdev'/>
    <qemu:arg value='driver=raw,node-name=disk0,file=disk0-nbd,discard=unmap'/>
    <qemu:arg value='-device'/>
    <qemu:arg value='virtio-blk-pci,id=disk0-device,drive=disk0,addr=0x10,bootindex=1'/>
  </qemu:commandline>
</domain>
