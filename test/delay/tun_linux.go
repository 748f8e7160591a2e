package delay

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// maxPacket has room for the largest IP packet after the device's own header.
const maxPacket = 64<<10 + 64

// openTUN makes a device that lasts while its file is open in any process.
func openTUN() (tun *os.File, name string, err error) {
	request, err := unix.NewIfreq("delay%d")
	if err != nil {
		return nil, "", err
	}
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, "", &os.PathError{Op: "open", Path: "/dev/net/tun", Err: err}
	}
	tun = os.NewFile(uintptr(fd), "tun")
	// With this header and offload, checksums are neither computed nor checked, as on loopback.
	request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI | unix.IFF_VNET_HDR)
	if err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request); err == nil {
		err = unix.IoctlSetInt(fd, unix.TUNSETOFFLOAD, unix.TUN_F_CSUM)
	}
	if err != nil {
		return nil, "", errors.Join(err, tun.Close())
	}
	return tun, request.Name(), nil
}
