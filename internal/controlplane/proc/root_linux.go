package proc

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// changeRoot moves the guard into a file system that is the machine's plus the mounts.
// A mount needs a place to go, so each folder on the way to one is a copy in memory.
func (s *Sandbox) changeRoot() error {
	if err := unix.Mount("tmpfs", s.Root, "tmpfs", 0, "mode=755"); err != nil {
		return fmt.Errorf("mount a tmpfs: %w", err)
	}
	// Or it would appear inside itself, below the folder that holds it.
	if err := unix.Mount("", s.Root, "", unix.MS_UNBINDABLE, ""); err != nil {
		return fmt.Errorf("make the tmpfs unbindable: %w", err)
	}
	root, err := os.OpenRoot(s.Root)
	if err != nil {
		return err
	}
	defer root.Close()
	for i := range s.Mounts {
		s.Mounts[i].Target = resolve(s.Mounts[i].Target)
	}
	slices.SortStableFunc(s.Mounts, func(a, b Mount) int { return cmp.Compare(a.Target, b.Target) })
	if err := s.mirror(root, "/"); err != nil {
		return err
	}
	for _, mount := range s.Mounts {
		if err := bind(root, mount.Source, mount.Target); err != nil {
			return fmt.Errorf("mount %s: %w", mount.Target, err)
		}
	}
	for _, path := range s.Keep {
		if err := errors.Join(s.uncover(root, resolve(path)), s.uncover(root, path)); err != nil {
			return fmt.Errorf("keep %s visible: %w", path, err)
		}
	}
	for _, mount := range s.Mounts {
		if mount.ReadOnly { // before Linux 5.12 it stays writable
			_ = s.protect(mount.Target, 0)
		}
	}
	if s.ReadOnly { // only now, since it has taken the places for the mounts
		if err := s.protect("/", 0); err != nil {
			return err
		}
	}
	if err := unix.Chroot(s.Root); err != nil {
		return fmt.Errorf("change the root: %w", err)
	}
	return os.Chdir(s.WorkDir)
}

// CanBeReadOnly reports whether a sandbox can be, which takes Linux 5.12.
func CanBeReadOnly() bool {
	return !errors.Is(unix.MountSetattr(-1, "", 0, &unix.MountAttr{}), unix.ENOSYS)
}

// protect makes the mount at one of the sandbox's paths read-only.
func (s *Sandbox) protect(path string, flags uint) error {
	if err := unix.MountSetattr(unix.AT_FDCWD, filepath.Join(s.Root, path), flags, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return fmt.Errorf("make %s read-only: %w", path, err)
	}
	return nil
}

// resolve follows the links in as much of a path as exists: /var/run is usually /run.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil || path == "/" {
		return resolved
	}
	return filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path))
}

func (s *Sandbox) leadsToMount(path string) bool {
	return slices.ContainsFunc(s.Mounts, func(mount Mount) bool { return Within(mount.Target, path) })
}

// mirror fills the copy of a folder. It leaves out what it may not read, or what vanishes meanwhile.
func (s *Sandbox) mirror(root *os.Root, dir string) (problems error) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		switch {
		case slices.ContainsFunc(s.Mounts, func(mount Mount) bool { return mount.Target == path }):
		case s.leadsToMount(path):
			if root.Mkdir("."+path, 0o755) == nil {
				problems = errors.Join(problems, s.mirror(root, path))
			}
		case entry.Type() == fs.ModeSymlink:
			if target, err := os.Readlink(path); err == nil {
				_ = root.Symlink(target, "."+path)
			}
		default:
			ofKernel := slices.ContainsFunc([]string{"/dev", "/proc", "/sys"}, func(dir string) bool { return Within(path, dir) })
			if bind(root, path, path) == nil && s.ReadOnly && !ofKernel {
				problems = errors.Join(problems, s.protect(path, unix.AT_RECURSIVE))
			}
		}
	}
	return problems
}

// uncover shows one of the machine's paths again if a mount has hidden it.
func (s *Sandbox) uncover(root *os.Root, path string) error {
	outside, err := os.Stat(path)
	if err != nil {
		return err
	}
	// An error other than absence is that of a link, which leads to where the resolved path is.
	if inside, err := root.Stat("." + path); s.leadsToMount(resolve(path)) || os.SameFile(inside, outside) || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := bind(root, path, path); err != nil || !s.ReadOnly {
		return err
	}
	return s.protect(path, unix.AT_RECURSIVE)
}

func bind(root *os.Root, source, target string) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if info.IsDir() {
		err = root.MkdirAll("."+target, 0o755)
	} else if _, absent := root.Stat("." + target); absent != nil {
		err = errors.Join(root.MkdirAll("."+filepath.Dir(target), 0o755), root.WriteFile("."+target, nil, 0o644))
	}
	if err != nil {
		return err
	}
	return unix.Mount(source, filepath.Join(root.Name(), target), "", unix.MS_BIND|unix.MS_REC, "")
}
