package loadgen

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
)

// readLogin takes the user and the password from the URL's credentials and from
// params, and puts in shown what must stand for the credentials.
func (t *Target) readLogin(credentials string, params, shown parameters) error {
	password, err := readPassword(params)
	if err != nil {
		return err
	}
	u, err := url.Parse("//" + credentials + "@host")
	if err != nil {
		return errors.New("a target's user and password must have special characters percent-encoded")
	}
	user := u.User.Username()
	inline, paired := u.User.Password()
	if !paired && password == "" { // a token
		user, inline = "", user
	}
	if inline != "" {
		if password != "" {
			return errors.New("a target has a password in its URL and another in a parameter")
		}
		password, shown["password_env"] = inline, "PASSWORD"
		t.secrets = append(t.secrets, credentials[strings.Index(credentials, ":")+1:])
	}
	if named := params.take("user"); named != "" && user != "" {
		return errors.New("a target has a user in its URL and another in a parameter")
	} else if user += named; user != "" {
		shown["user"] = user
	}
	if password != "" {
		quoted := strconv.Quote(password)
		t.secrets = append(t.secrets, url.QueryEscape(password), url.UserPassword("", password).String()[1:], quoted[1:len(quoted)-1], password)
	}
	t.address.User, t.address.Password = user, password
	return nil
}

// readPassword never quotes a parameter, which may be the password by mistake.
func readPassword(params parameters) (password string, err error) {
	variable, file := params.take("password_env"), params.take("password_file")
	switch {
	case variable != "" && file != "":
		return "", errors.New("a target takes password_env or password_file, not both")
	case variable != "":
		if password = os.Getenv(variable); password == "" {
			return "", errors.New("the environment variable that password_env names is not set")
		}
	case file != "":
		text, err := os.ReadFile(file)
		if err != nil {
			return "", fmt.Errorf("reading password_file: %w", errors.Unwrap(err))
		}
		if password = strings.TrimRight(strings.TrimPrefix(string(text), "\ufeff"), "\r\n"); password == "" {
			return "", errors.New("the file that password_file names is empty")
		}
	}
	return password, nil
}

// secretName matches what other clients call a secret. No driver's parameter does.
var secretName = regexp.MustCompile(`pass|pw|secret|token|auth|cred|jaas|jwt|seed|key`)

// refuseSecrets guards the driver's parameters, which are shown in the target's name and URL.
func refuseSecrets(params parameters) error {
	for name, value := range params {
		if secretName.MatchString(name) || strings.Contains(value, "@") {
			return errors.New("a target's parameter looks like a secret, which reports would show: " +
				"where the target has a login, give its password or token as password_env=NAME or password_file=PATH")
		}
	}
	return nil
}

// readTLS returns nil for a target that uses none.
func readTLS(params parameters, always bool) (*tls.Config, error) {
	asked, ca, cert, key := params.take("tls"), params.take("ca"), params.take("cert"), params.take("key")
	on := always || ca+cert+key != ""
	if asked != "" {
		wanted, err := strconv.ParseBool(asked)
		if err != nil {
			return nil, errors.New("the target parameter tls must be true or false")
		} else if on && !wanted {
			return nil, errors.New("tls=false contradicts the target's scheme, ca, cert or key")
		}
		on = wanted
	}
	if !on {
		return nil, nil
	}
	config := new(tls.Config)
	if ca != "" {
		pem, err := os.ReadFile(ca)
		if err != nil {
			return nil, fmt.Errorf("reading the target's ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("the target's ca, %s, holds no PEM certificate", ca)
		}
	}
	if (cert == "") != (key == "") {
		return nil, errors.New("the target parameters cert and key go together")
	} else if cert != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("reading the target's cert and key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// redact returns an error as one line without the target's password, which a
// client may have quoted.
func (t *Target) redact(err error) string {
	text := err.Error()
	for _, secret := range t.secrets {
		text = strings.ReplaceAll(text, secret, "xxxxx")
	}
	return strings.ReplaceAll(text, "\n", "; ")
}
