//go:build laws

package laws

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/clone"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// TestCopiesAnswerAsTheirSource is the law of copies: a cluster and its clone give the same verdict for the same change.
// It has scenarios of its own, since a clone has the most to get wrong where the other laws' scenarios are all alike.
//
//	go test -tags laws ./test/laws -run TestCopiesAnswer -v -timeout 0 -pairs 300 -budget 30m
func TestCopiesAnswerAsTheirSource(t *testing.T) {
	if testing.Short() || *binaryFlag != "" || *lawsFlag != "" {
		t.Skip("it starts a cluster, tests only this checkout, and is picked with -run")
	}
	ctx, stop := signal.NotifyContext(t.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	budget := *budgetFlag
	if deadline, has := t.Deadline(); has {
		budget = min(budget, time.Until(deadline)-time.Minute)
	}
	ctx, cancel := context.WithTimeout(ctx, budget)
	defer cancel()
	host, err := hosts(t, testcluster.Binary(t))["turbo"]()
	if err != nil {
		t.Fatal(err)
	}
	h := &hunt{tally: map[string]map[string]int{}}
	var pairs errgroup.Group
	pairs.SetLimit(max(1, *runsFlag/2))
	for seed := *seedFlag; seed < *seedFlag+*pairsFlag && ctx.Err() == nil; seed++ {
		pairs.Go(func() error {
			s := generateSource(seed)
			a, b, err := host.runBoth(ctx, s)
			switch d := compareCopy(s, a, b); {
			case ctx.Err() != nil:
			case err != nil || a.step(exportProbe).Verdict != result.Passed && a.Verdict != result.Error:
				t.Errorf("seed %d could not be run: %v\n%s%s", seed, err, s, a.output)
			case a.Verdict == result.Error || b.Verdict == result.Error:
				t.Logf("seed %d has no verdict on one side or both:\n%s\n%s", seed, a.Reason, b.Reason)
				h.count("pairs", "without a verdict")
			case d != nil:
				t.Errorf("DISAGREEMENT: seed %d, Copies (%s): %s\n%s%s\nagainst its clone\n%s", seed, s.kind, d.detail, s, a.output, b.output)
				h.count("pairs", "disagreed")
			default:
				h.count("pairs", "agreed")
				h.count("agreed", s.kind+" "+a.verdict())
				if s.nodes > largeCluster {
					h.count("agreed on large clusters", s.kind+" "+a.verdict())
				}
			}
			return nil
		})
	}
	_ = pairs.Wait() // They report to t.
	for _, table := range slices.Sorted(maps.Keys(h.tally)) {
		t.Logf("%s: %s", table, toJSON(h.tally[table]))
	}
	if agreed := h.tally["pairs"]["agreed"]; agreed == 0 || ctx.Err() == nil && 2*agreed < *pairsFlag {
		t.Errorf("only %d of %d pairs agreed, which shows little", agreed, *pairsFlag)
	}
}

// compareCopy returns the first difference between the endings of a source and its clone, or nil.
func compareCopy(s source, a, b ending) *difference {
	switch one, other := a.step("lose").Fault, b.step("lose").Fault; {
	case b.step("copy").Verdict != result.Passed || strings.Contains(b.Reason, "not shown"):
		return differ("unlike", "the clone is not like its source")
	case a.verdict() != b.verdict():
		return differ("verdict", "the source %s and the clone %s", a.verdict(), b.verdict())
	// Kubernetes notices lost nodes a few at a time, and may first move pods to those that it has yet to notice.
	case s.kind != grows && (one == nil || other == nil || one.Victims != other.Victims || (s.kind != loses || one.Victims == 1) && toJSON(one.Pods) != toJSON(other.Pods)):
		return differ("fault", "the fault is %s in the source and %s in the clone", toJSON(one), toJSON(other))
	}
	if x, y := a.listings[lastProbe], b.listings[lastProbe]; x.pods[""] != y.pods[""] || x.usable != y.usable {
		return differ("counts", "the source ends with %+v on %d usable nodes, and the clone with %+v on %d", x.pods[""], x.usable, y.pods[""], y.usable)
	}
	return nil
}

// runBoth starts the clone as soon as the source is exported. It has other names, so that they can share a cluster.
func (h *host) runBoth(ctx context.Context, s source) (a, b ending, err error) {
	var cloned sync.WaitGroup
	var cloneErr error
	rename := func(text string) string { return strings.ReplaceAll(text, s.owner(), s.owner()+"-clone") }
	a, err = h.runAs(ctx, s.owner(), map[string][]byte{clone.ScenarioFile: []byte(s.String())}, func() error {
		exported, err := h.export(ctx, s.owner())
		if err != nil {
			return err
		}
		files, err := cloneOf(ctx, s, rename(exported), rename)
		if err == nil {
			cloned.Go(func() { b, cloneErr = h.runAs(ctx, rename(s.owner()), files, nil) })
		}
		return err
	})
	cloned.Wait()
	return a, b, errors.Join(err, cloneErr)
}

// cloneOf gives the files of a clone that makes the source's change.
func cloneOf(ctx context.Context, s source, exported string, rename func(string) string) (map[string][]byte, error) {
	read, err := clone.ReadExport(ctx, []string{"-"}, strings.NewReader(exported))
	if err != nil {
		return nil, err
	}
	made, err := clone.Translate(read)
	if err != nil {
		return nil, err
	}
	text, steps := string(made.Files[clone.ScenarioFile]), s.change
	for name, value := range s.params {
		line := regexp.MustCompile(`(?m)^  ` + name + `: .*$`).FindString(text)
		text, steps = strings.Replace(text, line, "  "+name+": "+rename(value), 1), nil
	}
	if steps != nil {
		text, _, _ = strings.Cut(text, "- name: lose\n")
	}
	made.Files[clone.ScenarioFile] = []byte(text + rename(stepLines(steps)))
	return made.Files, nil
}

// runAs runs a scenario for an owner. The plain client lists at its last probe, and atProbe is called at any other.
func (h *host) runAs(ctx context.Context, owner string, files map[string][]byte, atProbe func() error) (e ending, err error) {
	dir := filepath.Join(h.dir, owner)
	defer func() { err = errors.Join(err, os.RemoveAll(dir), h.removeRest(ctx, owner)) }()
	if err := (&clone.Copy{Files: files}).Write(dir); err != nil {
		return e, err
	}
	var pipes [2]*os.File
	for i, name := range []string{"ask", "answer"} {
		if err = syscall.Mkfifo(filepath.Join(dir, name), 0o600); err == nil {
			pipes[i], err = os.OpenFile(filepath.Join(dir, name), os.O_RDWR, 0)
		}
		if err != nil {
			return e, err
		}
		defer pipes[i].Close()
	}
	var probes errgroup.Group
	var last listing
	probes.Go(func() (err error) {
		for lines := bufio.NewScanner(pipes[0]); lines.Scan() && lines.Text() != ""; {
			var lookErr error
			if strings.Fields(lines.Text())[0] == lastProbe {
				last, lookErr = list(ctx, h.client, []string{owner}, names.Owner+"="+owner)
			} else {
				lookErr = atProbe()
			}
			_, writeErr := fmt.Fprintln(pipes[1])
			err = errors.Join(err, lookErr, writeErr)
		}
		return err
	})
	e, runErr := h.inProcess(ctx, filepath.Join(dir, clone.ScenarioFile))
	if _, err := fmt.Fprintln(pipes[0]); err != nil {
		return e, err
	}
	err = errors.Join(runErr, probes.Wait())
	e.listings = map[string]listing{lastProbe: last}
	return e, err
}

// export gives the API server's own lists of what an owner has.
func (h *host) export(ctx context.Context, owner string) (string, error) {
	var exported strings.Builder
	for _, path := range []string{
		"/api/v1/nodes?labelSelector=" + names.Owner + "=%s", "/apis/scheduling.k8s.io/v1/priorityclasses?fieldSelector=metadata.name=%s",
		"/api/v1/namespaces/%s/pods", "/api/v1/namespaces/%s/resourcequotas", "/api/v1/namespaces/%s/persistentvolumeclaims", "/api/v1/persistentvolumes",
		"/apis/apps/v1/namespaces/%s/deployments", "/apis/apps/v1/namespaces/%s/replicasets", "/apis/apps/v1/namespaces/%s/statefulsets",
		"/apis/apps/v1/namespaces/%s/daemonsets", "/apis/policy/v1/namespaces/%s/poddisruptionbudgets", "/apis/storage.k8s.io/v1/storageclasses",
	} {
		data, err := h.client.CoreV1().RESTClient().Get().RequestURI(strings.ReplaceAll(path, "%s", owner)).SetHeader("Accept", "application/json").DoRaw(ctx)
		var listed struct {
			APIVersion string            `json:"apiVersion"`
			Kind       string            `json:"kind"`
			Items      []json.RawMessage `json:"items"`
		}
		if err = errors.Join(err, json.Unmarshal(data, &listed)); err != nil {
			return "", fmt.Errorf("export %s: %w", path, err)
		}
		// No selector finds a volume by the namespace of its claim.
		listed.Items = slices.DeleteFunc(listed.Items, func(item json.RawMessage) bool {
			return listed.Kind == "PersistentVolumeList" && !bytes.Contains(item, []byte(`"`+owner+`"`))
		})
		exported.WriteString(toJSON(listed) + "\n")
	}
	return exported.String(), nil
}

// removeRest deletes the kinds that only these scenarios have, and that would keep the cluster busy.
func (h *host) removeRest(ctx context.Context, owner string) error {
	now, all := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}, metav1.ListOptions{}
	return errors.Join(
		h.client.AppsV1().DaemonSets(owner).DeleteCollection(ctx, now, all), h.client.CoreV1().Pods(owner).DeleteCollection(ctx, now, all),
		h.client.CoreV1().PersistentVolumeClaims(owner).DeleteCollection(ctx, now, all), h.client.CoreV1().ResourceQuotas(owner).DeleteCollection(ctx, now, all),
		h.client.CoreV1().PersistentVolumes().DeleteCollection(ctx, now, metav1.ListOptions{LabelSelector: names.Owner + "=" + owner}),
	)
}

func TestSourcesAreValidAndACopyThatDiffersIsFound(t *testing.T) {
	for seed := range 100 {
		s := generateSource(seed)
		if _, err := scenario.Parse("source.yaml", []byte(s.String()), nil, verb.Table); err != nil || s.String() != generateSource(seed).String() {
			t.Fatalf("seed %d gives an invalid scenario, or two different ones: %v\n%s", seed, err, s)
		}
	}
	ended := func(change func(*ending)) ending {
		e := ending{listings: map[string]listing{lastProbe: {pods: map[string]counts{"": {Ready: 2}}}}}
		e.Verdict, e.Steps = result.Passed, []result.Step{{Name: "copy", Verdict: result.Passed}, {Name: "lose", Fault: &result.Fault{Victims: 1, Pods: new(2)}}}
		change(&e)
		return e
	}
	for kind, change := range map[string]func(*ending){
		"":        func(*ending) {},
		"unlike":  func(e *ending) { e.Steps[0].Verdict = result.Failed },
		"verdict": func(e *ending) { e.Verdict = result.Failed },
		"fault":   func(e *ending) { e.Steps[1].Fault.Pods = new(1) },
		"counts":  func(e *ending) { e.listings[lastProbe].pods[""] = counts{Ready: 1} },
	} {
		if got := compareCopy(source{kind: loses}, ended(func(*ending) {}), ended(change)); (got == nil) != (kind == "") || got != nil && got.kind != kind {
			t.Errorf("got the difference %v, want %q", got, kind)
		}
	}
}
