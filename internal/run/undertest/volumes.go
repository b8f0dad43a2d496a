package undertest

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
)

const (
	accountDir = "/var/run/secrets/kubernetes.io/serviceaccount"
	// accountVolume is not a valid name, so no other volume has it.
	accountVolume = "_account"
	// rootCA is the ConfigMap that Kubernetes puts into every namespace.
	rootCA = "kube-root-ca.crt"
)

// file is one entry of a volume.
type file struct {
	text string
	mode fs.FileMode
}

// mountAccount adds the ServiceAccount's folder, as the API server would.
func (p *pod) mountAccount() {
	if slices.ContainsFunc(p.container.VolumeMounts, func(m corev1.VolumeMount) bool { return mountPath(m) == accountDir }) {
		return
	}
	namespace := corev1.DownwardAPIVolumeFile{Path: "namespace", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.namespace"}}
	p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: accountVolume, VolumeSource: corev1.VolumeSource{
		Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
			{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token"}},
			{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: corev1.LocalObjectReference{Name: rootCA}}},
			{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{namespace}}},
		}},
	}})
	p.container.VolumeMounts = append(p.container.VolumeMounts, corev1.VolumeMount{Name: accountVolume, MountPath: accountDir})
}

func mountPath(mount corev1.VolumeMount) string { return filepath.Join("/", mount.MountPath) }

func (p *pod) mountedVolumes() []corev1.Volume {
	return slices.DeleteFunc(slices.Clone(p.Spec.Volumes), func(volume corev1.Volume) bool {
		return !slices.ContainsFunc(p.container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == volume.Name })
	})
}

// projections restates a volume as a projected one. It is nil for one that starts empty.
func projections(volume corev1.Volume) (sources []corev1.VolumeProjection, defaultMode *int32) {
	switch v := volume.VolumeSource; {
	case v.ConfigMap != nil:
		return []corev1.VolumeProjection{{ConfigMap: &corev1.ConfigMapProjection{
			LocalObjectReference: v.ConfigMap.LocalObjectReference, Items: v.ConfigMap.Items, Optional: v.ConfigMap.Optional,
		}}}, v.ConfigMap.DefaultMode
	case v.Secret != nil:
		return []corev1.VolumeProjection{{Secret: &corev1.SecretProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: v.Secret.SecretName}, Items: v.Secret.Items, Optional: v.Secret.Optional,
		}}}, v.Secret.DefaultMode
	case v.DownwardAPI != nil:
		return []corev1.VolumeProjection{{DownwardAPI: &corev1.DownwardAPIProjection{Items: v.DownwardAPI.Items}}}, v.DownwardAPI.DefaultMode
	case v.Projected != nil:
		return v.Projected.Sources, v.Projected.DefaultMode
	}
	return nil, nil
}

// files returns a volume's content by path.
func (p *pod) files(volume corev1.Volume, read reader, token func(audience string) (string, error)) (map[string]file, error) {
	sources, defaultMode := projections(volume)
	files := map[string]file{}
	var problems []error
	add := func(path, text string, mode *int32, err error) {
		// The API server never sees the Deployment, so it has not checked this.
		if !filepath.IsLocal(path) || strings.HasPrefix(filepath.Clean(path), "..") || filepath.Clean(path) == "." {
			err = fmt.Errorf("%q is not a path inside the volume", path)
		}
		files[filepath.Clean(path)] = file{text, fs.FileMode(ptr.Deref(cmp.Or(mode, defaultMode), 0o644)).Perm()}
		problems = append(problems, err)
	}
	addKeys := func(from source, items []corev1.KeyToPath, optional *bool) {
		var keys []string
		for _, item := range items {
			keys = append(keys, item.Key)
		}
		data, err := read.data(from, optional, keys...)
		problems = append(problems, err)
		if len(items) == 0 {
			for key := range data {
				items = append(items, corev1.KeyToPath{Key: key, Path: key})
			}
		}
		for _, item := range items {
			if value, found := data[item.Key]; found {
				add(item.Path, string(value), item.Mode, nil)
			}
		}
	}
	for _, from := range sources {
		switch {
		case from.ConfigMap != nil:
			addKeys(configMap(from.ConfigMap.Name), from.ConfigMap.Items, from.ConfigMap.Optional)
		case from.Secret != nil:
			addKeys(secret(from.Secret.Name), from.Secret.Items, from.Secret.Optional)
		case from.ServiceAccountToken != nil:
			text, err := token(from.ServiceAccountToken.Audience)
			add(from.ServiceAccountToken.Path, text, nil, err)
		case from.DownwardAPI != nil:
			for _, item := range from.DownwardAPI.Items {
				text, err := p.downward(item.FieldRef, item.ResourceFieldRef)
				add(item.Path, text, item.Mode, err)
			}
		}
	}
	if err := errors.Join(problems...); err != nil {
		return nil, fmt.Errorf("volume %s: %w", volume.Name, err)
	}
	return files, nil
}

// mounts places the volumes, each of which is a folder in dir, outermost first.
func (p *pod) mounts(dir string, variables map[string]string) (mounts []proc.Mount, err error) {
	for _, mount := range p.container.VolumeMounts {
		i := slices.IndexFunc(p.Spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == mount.Name })
		subPath := cmp.Or(mount.SubPath, expand(mount.SubPathExpr, variables), ".")
		switch {
		case i < 0 || !filepath.IsLocal(mount.Name) || strings.ContainsAny(mount.Name, "./"):
			return nil, fmt.Errorf("mount %s: there is no volume with the valid name %q", mount.MountPath, mount.Name)
		case !filepath.IsLocal(subPath):
			return nil, fmt.Errorf("mount %s: %q is not a path inside the volume", mount.MountPath, subPath)
		case mountPath(mount) == "/":
			return nil, fmt.Errorf("volume %s cannot be mounted at /", mount.Name)
		}
		sources, _ := projections(p.Spec.Volumes[i])
		mounts = append(mounts, proc.Mount{Source: filepath.Join(dir, mount.Name, subPath), Target: mountPath(mount), ReadOnly: mount.ReadOnly || sources != nil})
	}
	slices.SortStableFunc(mounts, func(a, b proc.Mount) int { return cmp.Compare(a.Target, b.Target) })
	return mounts, nil
}

// writeVolume replaces a volume's files all at once, in a kubelet's layout, which
// programs that watch their configuration rely on: each name is a link through ..data.
func writeVolume(dir string, files, before map[string]file) error {
	version, err := os.MkdirTemp(dir, "..version")
	if err != nil {
		return err
	}
	for path, f := range files {
		path = filepath.Join(version, path)
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(f.text), 0o600), os.Chmod(path, f.mode)); err != nil {
			return err
		}
	}
	data := filepath.Join(dir, "..data")
	old, _ := os.Readlink(data) // there is none at first
	if err := cmp.Or(os.Symlink(filepath.Base(version), data+"_tmp"), os.Rename(data+"_tmp", data)); err != nil {
		return err
	}
	names := topNames(files)
	for _, name := range names {
		if err := os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	for _, name := range append(topNames(before), old) {
		if name != "" && !slices.Contains(names, name) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, name)))
		}
	}
	return err
}

func topNames(files map[string]file) (names []string) {
	for path := range maps.Keys(files) {
		name, _, _ := strings.Cut(path, "/")
		names = append(names, name)
	}
	return names
}
