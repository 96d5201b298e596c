package update

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"dyetrace/internal/ipdata/source"
)

// silenceLimit ends a download whose server has stopped sending.
const silenceLimit = 30 * time.Second

var errCut = errors.New("the download broke off")

type statusError int

func (e statusError) Error() string {
	return fmt.Sprintf("the server answered %d %s", int(e), http.StatusText(int(e)))
}

// absent includes 403, which object stores give for a file that they do not have.
func (e statusError) absent() bool {
	return e == http.StatusNotFound || e == http.StatusGone || e == http.StatusForbidden
}

// download writes a source to out in the form in which it is kept. The time is
// zero if the server does not say when the file changed.
func (u Updater) download(ctx context.Context, s source.Source, address string, out io.Writer) (published time.Time, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(silenceLimit, func() { cancel(fmt.Errorf("the server sent nothing for %v", silenceLimit)) })
	defer silence.Stop()
	defer func() {
		if failure, ok := errors.AsType[*url.Error](err); ok {
			err = failure.Err // without the URL, which may hold a key
		}
		if errors.Is(err, io.ErrUnexpectedEOF) {
			err = errCut
		}
		if err != nil {
			err = cmp.Or(context.Cause(ctx), err)
		}
	}()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return published, err
	}
	request.Header.Set("User-Agent", "dyetrace")
	response, err := (&http.Client{Transport: u.Transport, CheckRedirect: checkRedirect}).Do(request)
	if err != nil {
		return published, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return published, statusError(response.StatusCode)
	}
	published, _ = http.ParseTime(response.Header.Get("Last-Modified"))

	content, err := unpack(&meter{Reader: response.Body, limit: s.MaxBytes, report: func(received int64) {
		silence.Reset(silenceLimit)
		if u.Progress != nil {
			u.Progress(received, response.ContentLength)
		}
	}})
	if err != nil {
		return published, err
	}
	unpacked := &meter{Reader: content, limit: s.MaxBytes}
	if s.Format == source.Categories {
		return published, writeCategories(out, unpacked)
	}
	if s.Format == source.TorRelays {
		return writeTorNetworks(out, unpacked)
	}
	if _, err := io.Copy(out, unpacked); err != nil {
		return published, err
	}
	// Where only the connection's end marks the file's, a cut shows in the last line alone.
	unframed := response.ProtoMajor == 1 && response.ContentLength < 0 && len(response.TransferEncoding) == 0 && !response.Uncompressed
	if s.Format == source.List && unframed && unpacked.last != '\n' {
		return published, errCut
	}
	return published, nil
}

func checkRedirect(request *http.Request, via []*http.Request) error {
	const most = 5
	request.Header.Del("Referer") // the first URL may hold a key
	switch {
	case len(via) > most:
		return errors.New("too many redirects")
	case via[0].URL.Scheme == "https" && request.URL.Scheme != "https":
		return errors.New("redirected from HTTPS to plain HTTP")
	}
	return nil
}

// unpack undoes gzip, if that is what arrives, and refuses what is plainly no data.
func unpack(body io.Reader) (io.Reader, error) {
	content := bufio.NewReader(body)
	start, err := content.Peek(64)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	text := strings.ToLower(strings.TrimSpace(string(start)))
	switch {
	case len(start) == 0:
		return nil, errors.New("the file is empty")
	case bytes.HasPrefix(start, []byte{0x1f, 0x8b}):
		return gzip.NewReader(content)
	case strings.HasPrefix(text, "<!doctype"), strings.HasPrefix(text, "<html"):
		return nil, errors.New("the server sent a web page instead of the file")
	}
	return content, nil
}

// meter counts what is read, and fails beyond a limit. Its errors last, so that a
// look ahead cannot swallow one.
type meter struct {
	io.Reader
	limit  int64
	report func(int64)

	count int64
	last  byte
	err   error
}

func (m *meter) Read(p []byte) (n int, _ error) {
	if m.err != nil {
		return 0, m.err
	}
	n, m.err = m.Reader.Read(p)
	if n == 0 {
		return 0, m.err
	}
	m.count, m.last = m.count+int64(n), p[n-1]
	if m.count > m.limit {
		m.err = fmt.Errorf("the file is larger than %d MB", m.limit>>20)
		return 0, m.err
	}
	if m.report != nil {
		m.report(m.count)
	}
	return n, m.err
}
