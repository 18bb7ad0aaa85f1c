from proxy.translation.filters import truncation_checked

watched = truncation_checked
