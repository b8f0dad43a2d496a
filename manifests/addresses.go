package manifests

import (
	"regexp"
	"strings"
)

// LocalVersion ends the template function Version in a local controller's pod stages.
const LocalVersion = "+scalesim"

// addressOfVersion is a template expression that maps a pod's resourceVersion
// onto 248.0.0.0 to 254.255.255.255, and is false where KWOK's own answer holds.
const addressOfVersion = `and (not (hasSuffix "` + LocalVersion + `" Version)) (not $.spec.hostNetwork) (WRAP (printf "%d.%d.%d.%d"` +
	` (add 248 (mod (div $.metadata.resourceVersion 16777216) 7)) (mod (div $.metadata.resourceVersion 65536) 256)` +
	` (mod (div $.metadata.resourceVersion 256) 256) (mod $.metadata.resourceVersion 256)))`

var addressCall = regexp.MustCompile(`\bPodIPs?With(?:\s+(?:[.$"\w][^\s(){}|]*|\([^()]*\))){5}`)

// UniqueAddresses rewrites the calls in a stage's template that ask for a pod's address.
//
// Stock KWOK counts from the start of its range each time it starts, and so
// repeats the addresses of running pods. No two pods have one resourceVersion,
// so an address made from that needs no memory, and no podCIDR on the node.
// A local controller knows what is taken, and is still asked.
func UniqueAddresses(template string) string {
	// Inside a definition, $ need not be the pod.
	if strings.Contains(template, LocalVersion) || strings.Contains(template, `define "`) {
		return template
	}
	return addressCall.ReplaceAllStringFunc(template, func(call string) string {
		wrap := "print"
		if strings.HasPrefix(call, "PodIPs") {
			wrap = "list"
		}
		return "or (" + strings.Replace(addressOfVersion, "WRAP", wrap, 1) + ") (" + call + ")"
	})
}
