package wire

import (
	"reflect"
	"strings"
	"testing"
)

func TestSecretValuesNeverEnterTheList(t *testing.T) {
	var list HeaderList
	for _, name := range []string{"COOKIE", "authorization", "Proxy-Authorization"} {
		list.Add(name, "hunter2")
	}
	list.Add("Cache-Policy", "kept")
	if strings.Contains(string(list.TapValue()), "hunter2") {
		t.Errorf("tap value holds a secret: %s", list.TapValue())
	}
	want := []Header{
		{Name: "COOKIE", Redacted: true},
		{Name: "authorization", Redacted: true},
		{Name: "Proxy-Authorization", Redacted: true},
		{Name: "Cache-Policy", Value: "kept"},
	}
	if !reflect.DeepEqual(list.Fields(), want) {
		t.Errorf("got %v, want %v", list.Fields(), want)
	}
}

func FuzzTapValue(f *testing.F) {
	f.Add("X-A", "3:a.b ")
	f.Add("", "")
	f.Add("cookie", "-1:")
	f.Fuzz(func(t *testing.T, name, value string) {
		ParseTapValue(value)
		var list HeaderList
		list.Add(name, value)
		list.Add("last", name)
		got, ok := ParseTapValue(string(list.TapValue()))
		if ok == list.Oversized() || ok && !reflect.DeepEqual(got, list.Fields()) {
			t.Fatalf("got %v, %v; want %v", got, ok, list.Fields())
		}
	})
}
