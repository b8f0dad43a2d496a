package kube

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/scalesim/scalesim/internal/text/redact"
)

// redactRefusals hides the values that the server quotes when it refuses a request.
// It does so below the clients, so that no caller can get an error that holds them.
type redactRefusals struct{ next http.RoundTripper }

func (r redactRefusals) WrappedRoundTripper() http.RoundTripper { return r.next }

func (r redactRefusals) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.next.RoundTrip(request)
	if err != nil || response.StatusCode < http.StatusBadRequest {
		return response, err
	}
	body, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return nil, err
	}
	decoded, _, _ := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil) // a proxy may answer with anything
	if status, isStatus := decoded.(*metav1.Status); isStatus {
		status.Kind, status.APIVersion, status.Message = "Status", "v1", redact.Message(status.Message)
		if status.Details != nil {
			for i := range status.Details.Causes {
				cause := &status.Details.Causes[i]
				cause.Message = redact.Message(cause.Message)
			}
		}
		body, _ = json.Marshal(status) // a Status always has a JSON form
		response.Header.Set("Content-Type", runtime.ContentTypeJSON)
	}
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return response, nil
}
