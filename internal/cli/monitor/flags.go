package monitor

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"dyetrace/internal/cli/check"
	"dyetrace/internal/cli/exit"
	"dyetrace/internal/cli/settings"
	"dyetrace/internal/client/dial"
	"dyetrace/internal/client/monitor"
	"dyetrace/internal/server/listen"
)

type monitorFlags struct {
	asJSON   settings.Switch
	tunnel   settings.Text
	allow    settings.Values[allowance]
	duration settings.Value[time.Duration]

	webhook      settings.Value[*url.URL]
	alertOutside settings.Switch
	testAlert    settings.Switch
	onLeak       settings.Text

	listen       settings.Value[listen.Address]
	unhealthyFor settings.Value[time.Duration]
	health       bool

	public     settings.Switch
	checkEvery settings.Value[time.Duration]
	check      *check.Shared
}

func (f *monitorFlags) declare(flags *pflag.FlagSet) {
	flags.SortFlags = false
	f.asJSON = settings.SwitchFlag(flags, "json", "print each event as one line of JSON")
	f.tunnel = settings.TextFlag(flags, "tunnel", "count this `interface`, and no other, as the VPN")
	f.allow = allowanceType.ListFlag(flags, "allow", "`PREFIX`, user:NAME or program:NAME that is meant to go around the tunnel; repeatable")
	f.duration = settings.Time.Flag(flags, "duration", "", "`TIME` after which it ends (default: at Ctrl-C)")

	f.webhook = webhookType.Flag(flags, "webhook", "", "`URL` of an ntfy topic or a Slack-style hook, to send alerts to")
	f.alertOutside = settings.SwitchFlag(flags, "alert-outside-tunnel", "send an alert even if that shows your own address to the webhook")
	f.testAlert = settings.SwitchFlag(flags, "test-alert", "send one alert at the start, to show that alerts arrive")
	f.onLeak = settings.TextFlag(flags, "on-leak", "shell `COMMAND` to run for each leak, which it finds in the variables DYETRACE_LEAK_*")

	f.listen = listenType.Flag(flags, "listen", "", "`PORT` on loopback, or HOST:PORT, to serve /healthz and /metrics on")
	f.unhealthyFor = settings.Time.Flag(flags, "unhealthy-for", "5m", "`TIME` for which health fails after a leak")
	flags.BoolVar(&f.health, "health", false, "ask the monitor at --listen, or on port "+usualPort+", and exit with 0 if it is healthy")

	f.public = settings.SwitchFlag(flags, "public", "without a URL: check through public services, who then see the VPN's address")
	f.checkEvery = settings.Time.Flag(flags, "check-every", "10m", "`TIME` between the checks from outside")
	f.check = check.Share(flags)
}

var webhookType = settings.Type[*url.URL]{Parse: parseWebhook, Hint: "write it like https://ntfy.example.com/my-topic"}

// parseWebhook does not repeat the text in its error, since a webhook's address is its password.
func parseWebhook(text string) (*url.URL, error) {
	address, err := url.Parse(text)
	if err != nil || address.Hostname() == "" || address.Scheme != "https" && address.Scheme != "http" {
		return nil, errors.New("it is not an http or https URL")
	}
	return address, nil
}

// plan is a monitor as the user asked for it.
type plan struct {
	monitor.Options
	// A duration of 0 lasts until Ctrl-C.
	duration   time.Duration
	listen     listen.Address
	allowances []allowance
}

func (f *monitorFlags) readPlan(command *cobra.Command, args []string) (p plan, err error) {
	// An unset variable in a script gives an empty flag, which must not silently turn an alert off.
	for _, setting := range settings.All(command.Flags()) {
		if setting.Given() && setting.IsEmpty() {
			return p, setting.Invalid(errors.New("it is empty"), "give it a value, or leave it out")
		}
	}
	var errs [6]error
	p.duration, errs[0] = f.duration.Get()
	p.listen, errs[1] = f.listen.Get()
	p.allowances, errs[2] = f.allow.Get()
	p.UnhealthyFor, errs[3] = f.unhealthyFor.Get()
	p.CheckEvery, errs[4] = f.checkEvery.Get()
	p.Webhook, errs[5] = f.webhook.Get()
	if err := cmp.Or(errs[:]...); err != nil {
		return p, err
	}
	p.Tunnel = f.tunnel.String()
	p.Allowed = gather(p.allowances)
	p.AuditCommand = []string{fmt.Sprintf("/proc/%d/exe", os.Getpid()), "audit", "--json", "--offline"}
	if p.Tunnel != "" {
		p.AuditCommand = append(p.AuditCommand, "--tunnel", p.Tunnel)
	}
	if err := f.readAlerts(command, &p); err != nil {
		return p, err
	}
	return p, f.readCheck(command, args, &p)
}

func (f *monitorFlags) readAlerts(command *cobra.Command, p *plan) error {
	p.AlertOutsideTunnel = f.alertOutside.On()
	p.TestAlert = f.testAlert.On()
	for _, setting := range []settings.Switch{f.alertOutside, f.testAlert} {
		if setting.On() && p.Webhook == nil {
			return setting.Invalid(errors.New("there is no webhook to alert"), "add --webhook URL")
		}
	}
	if p.AlertOutsideTunnel {
		p.Allowed.Process = os.Getpid()
	}
	p.OnLeak, p.CommandOutput = f.onLeak.String(), command.ErrOrStderr()
	if _, err := os.Stat(monitor.Shell); err != nil && p.OnLeak != "" {
		return f.onLeak.Invalid(fmt.Errorf("there is no %s to run it", monitor.Shell), "use --webhook, or an image that has a shell")
	}
	return nil
}

func (f *monitorFlags) readCheck(command *cobra.Command, args []string, p *plan) error {
	const hint = "give the URL of a dyetrace server, or add --public"
	switch {
	case len(args) > 0 && dial.CheckInterface(args[0]) == nil:
		return exit.Usage(fmt.Errorf("%s is an interface, and not the URL of a server", args[0]), "write --tunnel "+args[0])
	case len(args) > 0 && f.public.On():
		return exit.Usage(errors.New("--public is for a check without a URL"), "leave one of the two out")
	case len(args) > 0 || f.public.On():
		options, err := f.check.Read(command, args)
		p.Check = &options
		return err
	case f.checkEvery.Given():
		return f.checkEvery.Invalid(errors.New("there is no check from outside to repeat"), hint)
	}
	return f.check.RefuseExpectations(hint)
}

// remark says how the flags were understood.
func (p plan) remark(listeners []net.Listener) (text string) {
	var allowed []string
	for _, each := range p.allowances {
		allowed = append(allowed, each.description)
	}
	if len(allowed) > 0 {
		text += " Allowed around the tunnel: " + strings.Join(allowed, ", ") + "."
	}
	if len(listeners) > 0 {
		text += fmt.Sprintf(" Health is at http://%s/healthz.", listeners[0].Addr())
	}
	return text
}
