package main

import (
	"encoding/json"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func webhooks() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("POST /mutate", admit(func(w widget, response *admissionv1.AdmissionResponse) {
		if w.Spec.Image == "" {
			response.PatchType = new(admissionv1.PatchTypeJSONPatch)
			response.Patch = []byte(`[{"op": "add", "path": "/spec/image", "value": "widget:default"}]`)
		}
	}))
	mux.Handle("POST /validate", admit(func(w widget, response *admissionv1.AdmissionResponse) {
		if w.Spec.Replicas > 1000 {
			response.Allowed, response.Result = false, &metav1.Status{Message: "replicas must be at most 1000"}
		}
	}))
	mux.HandleFunc("POST /convert", convert)
	return mux
}

func admit(decide func(widget, *admissionv1.AdmissionResponse)) http.HandlerFunc {
	return func(out http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		var w widget
		if json.NewDecoder(r.Body).Decode(&review) != nil || review.Request == nil || json.Unmarshal(review.Request.Object.Raw, &w) != nil {
			http.Error(out, "not an AdmissionReview of a Widget", http.StatusBadRequest)
			return
		}
		review.Request, review.Response = nil, &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		decide(w, review.Response)
		reply(out, review)
	}
}

// conversionReview is apiextensions.k8s.io/v1's, which client-go does not have.
type conversionReview struct {
	metav1.TypeMeta `json:",inline"`
	Request         struct {
		UID               string                       `json:"uid"`
		DesiredAPIVersion string                       `json:"desiredAPIVersion"`
		Objects           []*unstructured.Unstructured `json:"objects"`
	} `json:"request,omitzero"`
	Response struct {
		UID              string                       `json:"uid"`
		ConvertedObjects []*unstructured.Unstructured `json:"convertedObjects"`
		Result           metav1.Status                `json:"result"`
	} `json:"response"`
}

// convert renames spec.replicas, which v1alpha1 calls size.
func convert(out http.ResponseWriter, r *http.Request) {
	var review conversionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(out, err.Error(), http.StatusBadRequest)
		return
	}
	from, to := "replicas", "size"
	if review.Request.DesiredAPIVersion == widgets.GroupVersion().String() {
		from, to = to, from
	}
	for _, object := range review.Request.Objects {
		object.SetAPIVersion(review.Request.DesiredAPIVersion)
		if spec, ok := object.Object["spec"].(map[string]any); ok && spec[from] != nil {
			spec[to] = spec[from]
			delete(spec, from)
		}
	}
	answer := conversionReview{TypeMeta: review.TypeMeta}
	answer.Response.UID = review.Request.UID
	answer.Response.ConvertedObjects = review.Request.Objects
	answer.Response.Result.Status = metav1.StatusSuccess
	reply(out, answer)
}

func reply(out http.ResponseWriter, body any) {
	out.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(out).Encode(body) // fails only if the API server has hung up
}
