package chart

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"regexp"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/scalesim/scalesim/internal/scenario/input"
)

// A chart is a program, and Helm can neither bound nor stop it. So each is loaded
// and rendered by a worker: this binary, run again, and killed if it passes a limit.

// limits are what one worker may use.
type limits struct {
	memory uint64
	// cpu is not time on the clock, so that a busy machine refuses no chart.
	cpu time.Duration
}

var defaultLimits = limits{memory: 1 << 30, cpu: 20 * time.Second}

const (
	// maxOutput is in bytes, for all the templates of a chart.
	maxOutput = 32 << 20
	// maxStack has room for the 1,000 levels of include that Helm allows. It sets none for tpl.
	maxStack = 8 << 20
	// maxMessage cuts short an error that names each of those levels.
	maxMessage = 2000
	// maxLookups bounds the requests that a chart makes of a cluster.
	maxLookups = 1000
)

// request and response pass as gob, which keeps integers apart from floats.
type request struct {
	Path, Name, Namespace string
	Values                map[string]any
	Cluster               Cluster
}

// response is a question, which the parent replies to, or else the worker's last word.
type response struct {
	Query     *query
	Release   ID
	Documents []*input.Node
	Problems  input.Problems
	Warnings  []string
}

// workerName is a worker's os.Args[0].
const workerName = "scalesim-chart"

// init makes a worker of any binary that can render a chart, those of tests included.
func init() {
	gob.Register(map[string]any{})
	gob.Register([]any{})
	if os.Args[0] != workerName {
		return
	}
	slog.SetDefault(slog.New(slog.DiscardHandler)) // Helm's remarks
	debug.SetMaxStack(maxStack)
	in, out := gob.NewDecoder(os.Stdin), gob.NewEncoder(os.Stdout)
	var asked request
	err := in.Decode(&asked)
	if err == nil {
		replies := make(chan reply)
		go func() {
			for {
				var next reply
				if in.Decode(&next) != nil { // stdin ends with the parent, however that ends
					os.Exit(1)
				}
				replies <- next
			}
		}()
		err = out.Encode(asked.answer(func(q query) reply {
			_ = out.Encode(response{Query: &q}) // a parent that has gone ends stdin too
			return <-replies
		}))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func (q request) answer(ask func(query) reply) (a response) {
	loaded, err := load(q.Path)
	if err != nil {
		a.Problems.Include(input.Position{File: q.Path}, err)
		return a
	}
	restoreEmptyLists(q.Values)
	one := rendering{path: q.Path, chart: loaded, release: Release{Name: q.Name, Namespace: q.Namespace, Values: Values{q.Values}}, cluster: q.Cluster, ask: ask, found: map[Lookup]string{}}
	one.warn = func(format string, args ...any) { a.Warnings = append(a.Warnings, fmt.Sprintf(format, args...)) }
	a.Documents = one.render()
	a.Release = one.id()
	for _, problem := range one.problems {
		if whole := []rune(problem.Message); len(whole) > maxMessage {
			problem.Message = string(whole[:maxMessage/4]) + " ... " + string(whole[len(whole)-maxMessage/4:])
		}
		a.Problems = append(a.Problems, problem)
	}
	return a
}

// restoreEmptyLists undoes gob's making them nil, which toYaml would write as null.
func restoreEmptyLists(value any) any {
	switch value := value.(type) {
	case map[string]any:
		for key, item := range value {
			value[key] = restoreEmptyLists(item)
		}
	case []any:
		list := make([]any, len(value))
		for i, item := range value {
			list[i] = restoreEmptyLists(item)
		}
		return list
	}
	return value
}

// exhausted matches how Go ends when the system refuses it memory before the limit does.
var exhausted = regexp.MustCompile(`out of memory|cannot allocate memory|pthread_create failed|failed to create new OS thread`)

const limitHint = "look for a very long loop, a value that includes itself, or large files and nested archives"

// converse sends the request, and replies to the worker until it has its response. An error is the replier's:
// if the worker breaks off, its exit tells why.
func converse(to io.Writer, from io.Reader, q request, replyTo func(query) (reply, error)) (*response, error) {
	out, in := gob.NewEncoder(to), gob.NewDecoder(from)
	for sent := out.Encode(q) == nil; sent; {
		var a response
		if in.Decode(&a) != nil {
			break
		}
		if a.Query == nil {
			return &a, nil
		}
		answer, err := replyTo(*a.Query)
		if err != nil {
			return nil, err
		}
		sent = out.Encode(answer) == nil
	}
	return nil, nil
}

// ask has a worker answer the request.
func (l limits) ask(q request, replyTo func(query) (reply, error)) (a response, err error) {
	binary, err := os.Executable()
	if err != nil {
		return a, err
	}
	var stderr bytes.Buffer
	cmd := &exec.Cmd{Path: binary, Args: []string{workerName}, Stderr: &stderr}
	// The limits must mean the same on any machine, and Ctrl-C is the parent's to answer.
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), "GOMAXPROCS=2", "GOGC=100"), &syscall.SysProcAttr{Setpgid: true}
	stdin, err := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err = cmp.Or(err, outErr); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return a, fmt.Errorf("start a process to render the chart: %w", err)
	}
	ended := make(chan error)
	var last *response
	var replyErr error
	go func() {
		if last, replyErr = converse(stdin, stdout, q, replyTo); last == nil {
			_ = stdin.Close() // which ends a worker that waits for a reply
		}
		ended <- cmd.Wait()
	}()
	for tick := time.Tick(10 * time.Millisecond); ; {
		select {
		case <-tick:
			if err := l.check(cmd.Process.Pid); err != nil {
				_, _ = cmd.Process.Kill(), <-ended
				return a, err
			}
		case err := <-ended:
			switch {
			case replyErr != nil:
				return a, replyErr
			case last != nil:
				return *last, nil
			case bytes.Contains(stderr.Bytes(), []byte("stack overflow")):
				return a, errors.New("the chart's templates nest deeper than the limit of about 1,000 levels: look for a tpl value or a template that includes itself")
			case exhausted.Match(stderr.Bytes()):
				return a, fmt.Errorf("the chart needs more memory than the limit of %d MiB, or than this machine allows: %s", l.memory>>20, limitHint)
			}
			// The rest of a crash's output may quote values.
			first, _, _ := bytes.Cut(stderr.Bytes(), []byte("\n"))
			return a, fmt.Errorf("the process that renders the chart ended (%w) %.200s", err, first)
		}
	}
}

func (l limits) check(pid int) error {
	worker := process.Process{Pid: int32(pid)}
	if memory, err := worker.MemoryInfo(); err == nil && memory.RSS > l.memory {
		return fmt.Errorf("the chart needs more memory than the limit of %d MiB: %s", l.memory>>20, limitHint)
	}
	if times, err := worker.Times(); err == nil && times.User+times.System > l.cpu.Seconds() {
		return fmt.Errorf("the chart needs more CPU time than the limit of %s: %s", l.cpu, limitHint)
	}
	return nil
}
