package inject

import (
	"bytes"
	"encoding/json"
	"io"
	"mime"
	"net/http"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/endpoints/request"
	"sigs.k8s.io/yaml"
)

// maxBodyBytes is the API server's own limit.
const maxBodyBytes = 3 << 20

// Peek returns the start of a request's body, and leaves it to be read again.
func Peek(r *http.Request, limit int64) []byte {
	start, _ := io.ReadAll(io.LimitReader(r.Body, limit)) // the next reader meets the same error
	r.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), r.Body), r.Body}
	return start
}

// namesVersion reports whether a write is conditional on a resourceVersion.
// Only then can somebody else's write make a real server answer with a conflict.
func namesVersion(r *http.Request, info *request.RequestInfo) bool {
	if !info.IsResourceRequest || !slices.Contains([]string{"update", "patch", "delete"}, info.Verb) {
		return false
	}
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	body := Peek(r, maxBodyBytes)
	switch {
	case mediaType == string(types.JSONPatchType):
		type operation struct{ Op, Path string }
		var operations []operation
		// A test operation that fails is answered with 422.
		sets := func(o operation) bool {
			return o.Path == "/metadata/resourceVersion" && (o.Op == "replace" || o.Op == "add")
		}
		return json.Unmarshal(body, &operations) == nil && slices.ContainsFunc(operations, sets)
	case info.Verb == "delete":
		var options metav1.DeleteOptions
		return decode(mediaType, body, &options) == nil && options.Preconditions != nil && options.Preconditions.ResourceVersion != nil
	}
	var object metav1.PartialObjectMetadata
	return decode(mediaType, body, &object) == nil && object.ResourceVersion != ""
}

func decode(mediaType string, body []byte, into interface{ Unmarshal([]byte) error }) error {
	if mediaType != runtime.ContentTypeProtobuf {
		return yaml.Unmarshal(body, into)
	}
	var envelope runtime.Unknown
	if _, _, err := protobuf.NewSerializer(nil, nil).Decode(body, nil, &envelope); err != nil {
		return err
	}
	return into.Unmarshal(envelope.Raw)
}
