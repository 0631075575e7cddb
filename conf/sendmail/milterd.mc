dnl milterd as a milter. Add to sendmail.mc above the MAILER lines, rebuild sendmail.cf, and restart Sendmail.
dnl There is no F= flag, so mail passes unscored while milterd is down or silent.
INPUT_MAIL_FILTER(`milterd', `S=inet:8895@127.0.0.1, T=C:10s;S:30s;R:60s;E:2m')dnl
