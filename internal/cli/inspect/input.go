package inspect

import (
	"bufio"
	"context"
	"io"
	"os"
)

// readUntilStopped returns a reader of the file that comes to its end when ctx does.
func readUntilStopped(ctx context.Context, file *os.File, out *bufio.Writer) io.Reader {
	info, err := file.Stat()
	if err == nil && info.Mode().IsRegular() {
		return savedFile{file: file, stopped: ctx.Done()}
	}
	return flushingReader{input: endWith(ctx, file), out: out}
}

// savedFile never waits for more input, so it needs neither a pipe nor flushing.
type savedFile struct {
	file    *os.File
	stopped <-chan struct{}
}

func (s savedFile) Read(p []byte) (int, error) {
	select {
	case <-s.stopped:
		return 0, io.EOF
	default:
		return s.file.Read(p)
	}
}

// endWith returns a reader of the input that comes to its end when ctx does.
// A read of standard input cannot be interrupted, so the input goes through a pipe that can be closed instead.
func endWith(ctx context.Context, input io.Reader) io.Reader {
	reader, writer := io.Pipe()
	go func() {
		// The wrapper hides a file's WriteTo method, which would copy with a smaller buffer.
		_, err := io.CopyBuffer(writer, struct{ io.Reader }{input}, make([]byte, 1<<20))
		writer.CloseWithError(err)
	}()
	context.AfterFunc(ctx, func() { _ = writer.Close() })
	return reader
}

// flushingReader shows what has been found so far before it waits for more input.
type flushingReader struct {
	input io.Reader
	out   *bufio.Writer
}

func (f flushingReader) Read(p []byte) (int, error) {
	// If this fails, the next write reports it.
	_ = f.out.Flush()
	return f.input.Read(p)
}
